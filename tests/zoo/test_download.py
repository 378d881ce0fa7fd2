"""Weights from URLs and hf:// URIs, served on the loopback address."""

import hashlib
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from huggingface_hub import constants

import reid_toolkit
from reid_toolkit.modeling.encoder import Architecture, Encoder
from reid_toolkit.storage import download
from reid_toolkit.storage.hub import download_from_hub
from reid_toolkit.zoo.model_card import ModelCard
from reid_toolkit.zoo.weights import save_weights

HTML_PAGE = b"<!DOCTYPE html><html><body>Sign in to download</body></html>"
HUB_PATH = "/owner/repository/resolve/main/model.safetensors"


class FileHandler(BaseHTTPRequestHandler):
    """Serves `server.files` by path, with the headers that the Hub's client requires."""

    def do_HEAD(self):
        self.server.request_count += 1
        content = self.server.files.get(self.path)
        self.send_response(404 if content is None else 200)
        digest = hashlib.sha256(content or b"").hexdigest()
        self.send_header("Content-Length", str(len(content or b"") + self.server.missing_byte_count))
        self.send_header("ETag", f'"{digest}"')
        self.send_header("X-Repo-Commit", digest[:40])
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.files.get(self.path, b""))


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A web server that also stands in for the Hub, with empty caches."""
    with ThreadingHTTPServer(("127.0.0.1", 0), FileHandler) as server:
        server.files = {}
        server.request_count = 0
        server.missing_byte_count = 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("REID_CACHE", str(tmp_path / "cache"))
        url_template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url_template)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", constants.DEFAULT_ETAG_TIMEOUT)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def stop_server(server):
    server.shutdown()
    server.server_close()


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Two different models, each as its file's content and its fingerprint."""
    files = [tmp_path_factory.mktemp("model") / "model.safetensors" for _ in range(2)]
    architecture = Architecture("small_cnn", (32, 16), backbone_options={"width": 4})
    for file in files:
        save_weights(file, Encoder(architecture), ModelCard(architecture))
    return [(file.read_bytes(), load_fingerprint(file)) for file in files]


def load_fingerprint(source):
    return reid_toolkit.load(source).fingerprint


def add_zoo_entry(monkeypatch, source, content):
    entry = {"name": "mine/model", "source": source, "sha256": hashlib.sha256(content).hexdigest(), "terms": "Mine."}
    Path("index.json").write_text(json.dumps({"format_version": 1, "models": [entry]}), encoding="utf-8-sig")
    monkeypatch.setenv("REID_ZOO", "index.json")


def test_zoo_name_is_downloaded_once(reid, server, models, monkeypatch):
    content, fingerprint = models[0]
    server.files["/model"] = content
    add_zoo_entry(monkeypatch, f"{server.url}/model", content)
    assert "mine/model: Mine." in reid("zoo", "list").out
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(load_fingerprint, ["mine/model"] * 2)) == [fingerprint] * 2
    reid("zoo", "download", "mine/model")
    assert server.request_count == 1


def test_invalid_download_is_never_cached(reid, server, models, monkeypatch):
    content, _ = models[0]
    add_zoo_entry(monkeypatch, f"{server.url}/model", content)
    assert "404" in reid.error("zoo", "download", "mine/model")
    server.files["/model"] = content[:-1] + b"x"
    assert "SHA-256" in reid.error("zoo", "download", "mine/model")
    server.files["/model"] = content
    with monkeypatch.context() as patch:
        patch.setattr(server, "missing_byte_count", 50)
        assert "truncated" in reid.error("zoo", "download", "mine/model")
        patch.setattr(download, "MAX_BYTES", 100)
        assert "over the limit" in reid.error("zoo", "download", "mine/model")
    assert Path(reid("zoo", "download", "mine/model").out.strip()).read_bytes() == content


@pytest.mark.parametrize(("answer", "expected"), [(HTML_PAGE, "an HTML page"), (b'{"error": 1}', "plain text")])
def test_text_answer_is_rejected_and_not_cached(server, models, answer, expected):
    server.files["/model"] = answer
    with pytest.raises(reid_toolkit.UserError, match=f"returned {expected}"):
        reid_toolkit.load(f"{server.url}/model")
    server.files["/model"], fingerprint = models[0]
    assert load_fingerprint(f"{server.url}/model") == fingerprint


def test_html_page_that_an_earlier_release_cached_is_replaced(server, models):
    server.files["/model"], fingerprint = models[0]
    download.download_file(f"{server.url}/model").write_bytes(HTML_PAGE)
    assert load_fingerprint(f"{server.url}/model") == fingerprint


@pytest.mark.parametrize("path", ["/modèle 1?v=é", "/mod%C3%A8le%201?v=%C3%A9"])
def test_non_ascii_url_is_encoded_once(server, models, path):
    server.files["/mod%C3%A8le%201?v=%C3%A9"], fingerprint = models[0]
    assert load_fingerprint(server.url + path) == fingerprint


def test_hub_file_is_refreshed_online_and_cached_offline(server, models):
    for content, fingerprint in models:
        server.files[HUB_PATH] = content
        assert load_fingerprint("hf://owner/repository") == fingerprint
    stop_server(server)
    assert load_fingerprint("hf://owner/repository") == models[1][1]


def test_hub_uri_selects_revision_and_repository_type(server, models):
    server.files["/owner/repository/resolve/v1/a/b.safetensors"] = models[0][0]
    server.files["/datasets" + HUB_PATH] = models[1][0]
    assert load_fingerprint("hf://owner/repository@v1/a/b.safetensors") == models[0][1]
    assert load_fingerprint("hf://datasets/owner/repository") == models[1][1]


def test_cached_hub_file_is_refreshed_only_if_it_fails_the_checksum(server, models, monkeypatch):
    server.files[HUB_PATH] = models[0][0]
    add_zoo_entry(monkeypatch, "hf://owner/repository", models[0][0])
    load_fingerprint("mine/model")
    server.files[HUB_PATH] = models[1][0]
    assert load_fingerprint("mine/model") == models[0][1]
    add_zoo_entry(monkeypatch, "hf://owner/repository", models[1][0])
    assert load_fingerprint("mine/model") == models[1][1]


def test_cached_pretrained_backbone_takes_no_request(server, models):
    server.files[HUB_PATH] = models[0][0]
    file = download_from_hub("owner/repository")
    server.request_count = 0
    assert download_from_hub("owner/repository") == file
    assert server.request_count == 0


def test_download_error_gives_the_cause_without_retrying(reid, server):
    assert "404" in reid.error("test", "MODEL.WEIGHTS", "hf://owner/repository")
    assert "namespace/name" in reid.error("test", "MODEL.WEIGHTS", "hf://owner")
    assert "Invalid IPv6 URL" in reid.error("test", "MODEL.WEIGHTS", "http://[")
    stop_server(server)
    start_time = time.monotonic()
    for source in (f"{server.url}/model", "hf://owner/repository"):
        assert "refused" in reid.error("test", "MODEL.WEIGHTS", source)
    assert time.monotonic() - start_time < 15  # the Hub client's own retries take longer


def test_unavailable_pretrained_backbone_names_the_file_and_the_key(reid, server):
    message = reid.get_train_error("MODEL.BACKBONE", "resnet18", "MODEL.PRETRAINED", "True")
    assert "timm/resnet18.tv_in1k/resolve/main/model.safetensors" in message
    assert "MODEL.PRETRAINED_FILE" in message
