"""Commands in processes of their own: killed, on a full disk, or given oversized input under resource limits."""

import json
import multiprocessing
import os
import random
import re
import shutil
import struct
import threading
import time
import zlib
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import h5py
import pytest
import torch
from helpers import TINY, have_same_weights, make_small_market, save_image
from helpers.generation import make_generate_arguments
from PIL import Image
from safetensors.numpy import load_file

from reid_toolkit.cli import main
from reid_toolkit.deploy import gallery_update

resource = pytest.importorskip("resource", reason="needs POSIX's signals and limits")
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    [
        *["torch._dynamo", "torch.utils.tensorboard", "timm", "sklearn.cluster", "h5py", "pytest"],
        *["numba.np.arraymath", "numba.np.linalg", "numba.typed.typedlist"],
        *["reid_toolkit.tasks", "reid_toolkit.workflows.train", "reid_toolkit.deploy.gallery_update"],
    ]
)


def run_in_child(command, limits, ready, errors):
    os.environ["REID_CACHE"] = "cache"
    gallery_update.PART_SIZE = 16
    torch.set_num_threads(1)
    os.dup2(errors.fileno(), 2)  # a pipe, since the file size limit would truncate a log
    for resource_type, limit in limits.items():
        resource.setrlimit(resource_type, (limit, limit))
    ready.set()
    main(command)


class Job:
    def __init__(self, command, limits=()):
        ready = PROCESSES.Event()
        self.errors, errors = PROCESSES.Pipe(duplex=False)
        arguments = list(map(str, command))
        if command[0] in ("train", "generate") and Path("out/config.yaml").exists():
            arguments.append("--resume")
        self.process = PROCESSES.Process(target=run_in_child, args=(arguments, dict(limits), ready, errors))
        self.process.start()
        assert ready.wait(120)
        self.start_time = time.monotonic()

    def wait(self):
        with open(self.errors.fileno(), closefd=False) as errors:
            self.message = errors.read()
        self.process.join()
        self.seconds = time.monotonic() - self.start_time
        return self.process.exitcode

    def wait_for_success(self):
        assert self.wait() == 0, self.message
        return self


def read_outputs():
    """Opens every file under out/ that a user sees, and returns what does not depend on the clock."""
    outputs = {}
    for file in Path("out").rglob("[!.]*.*"):
        if any(part.startswith(".") or part == "tensorboard" for part in file.parts) or file.is_dir():
            continue
        if file.suffix == ".safetensors":
            outputs[file] = {name: array.tobytes() for name, array in load_file(file).items()}
        elif file.suffix == ".h5":
            with h5py.File(file) as stored:
                outputs[file] = {name: dataset[:].tolist() for name, dataset in stored.items()}
        elif file.suffix == ".pt":
            torch.load(file, weights_only=True)
        elif file.suffix == ".png":
            outputs[file] = Image.open(file).tobytes()
        elif file.suffix == ".jsonl":
            [json.loads(line) for line in file.read_text().splitlines()]
        elif file.name == "results.json":
            outputs[file] = json.loads(file.read_text()) | {"training": None}
        elif not file.name.startswith("grid."):  # a sweep's table says which runs are not measured yet
            outputs[file] = file.read_bytes()
    return outputs


def remove_outputs():
    for directory in ("out", "cache"):
        shutil.rmtree(directory, ignore_errors=True)


@pytest.fixture
def command(request, trained):
    root = make_small_market(Path("market").absolute(), range(2, 14, 2))
    data = ["DATA.NAME", "market1501", "DATA.ROOT", root]
    if request.param == "embed":
        for number in range(200):
            save_image(f"crops/{number % 7}/{number}.png", number)
        return ["embed", trained, "crops", "-o", "out/gallery.h5"]
    Path("grid.yaml").write_text(f"METHODS: {{Ours: {{CONFIG: {TINY}}}}}\nREPEAT: {{SEED: [0, 1, 2]}}")
    return {
        "train": ["train", "--config-file", TINY, "SOLVER.EPOCHS", "8", *data, "OUTPUT_DIR", "out"],
        "generate": make_generate_arguments("dcgan_market1501", *data, "GENERATE.COUNT", "500", "OUTPUT_DIR", "out"),
        "sweep": ["sweep", "grid.yaml", *data, "OUTPUT_DIR", "out"],
    }[request.param]


@pytest.mark.parametrize(
    ("command", "kill_count"), [("train", 20), ("generate", 3), ("embed", 3), ("sweep", 3)], indirect=["command"]
)
def test_a_kill_at_any_time_loses_nothing(command, kill_count):
    seconds = Job(command).wait_for_success().seconds
    expected_outputs = read_outputs()
    rng = random.Random(0)
    for _ in range(kill_count):
        remove_outputs()
        job = Job(command)
        time.sleep(rng.uniform(0, seconds))
        job.process.kill()
        job.wait()
        assert read_outputs().items() <= expected_outputs.items()
        finished = {file: file.stat().st_mtime_ns for file in Path("out").glob("*/results.json")}
        embedded = list(Path("out").glob(".gallery.h5.parts/[!.]*.h5"))
        rerun = Job(command).wait_for_success()
        assert read_outputs() == expected_outputs
        assert all(file.stat().st_mtime_ns == mtime for file, mtime in finished.items())
        assert not embedded or "images are already embedded" in rerun.message
        assert not [*Path().rglob("*.h5.*.partial"), *Path().rglob("*.pt.*.partial")]


@pytest.mark.parametrize("command", ["train", "generate", "embed", "sweep"], indirect=True)
def test_a_full_disk_gives_one_error_with_its_path_and_loses_nothing(command):
    Job(command).wait_for_success()
    expected_outputs = read_outputs()
    sizes = {
        file.stat().st_size for directory in ("out", "cache") for file in Path(directory).rglob("*") if file.is_file()
    }
    for size_limit in sorted({size * 3 // 4 for size in sizes if size})[::-2]:
        remove_outputs()
        job = Job(command, {resource.RLIMIT_FSIZE: size_limit})
        assert job.wait() > 0
        assert (job.message.count("Error: "), "Traceback" in job.message) == (1, False), job.message
        assert re.search(r"too large: '(out|cache)/", job.message), job.message
        assert read_outputs().items() <= expected_outputs.items()
        Job(command).wait_for_success()
        assert read_outputs() == expected_outputs


@pytest.mark.parametrize("command", ["train"], indirect=True)
def test_two_runs_share_one_cache(command):
    for job in [Job([*command, "OUTPUT_DIR", directory]) for directory in ("first", "second")]:
        job.wait_for_success()
    assert have_same_weights("first", "second")


@pytest.mark.parametrize("command", ["train", "generate", "sweep"], indirect=True)
def test_nothing_is_written_into_a_dataset(command):
    def list_files():
        return {path: path.stat().st_ctime_ns for path in (Path("market"), *Path("market").rglob("*"))}

    before = list_files()
    Job(command).wait_for_success()
    assert list_files() == before


def get_error_under_limits(*command):
    job = Job(command, {resource.RLIMIT_DATA: 3 << 30, resource.RLIMIT_CPU: 60, resource.RLIMIT_FSIZE: 16 << 20})
    assert job.wait() == 2, job.message
    return job.message


@pytest.mark.parametrize("side_length", [5_001, 12_000, 60_000])
def test_a_huge_image_is_rejected_unread(trained, side_length):
    content = bytearray(save_image("crops/huge.png").read_bytes())
    content[16:24] = struct.pack(">II", side_length, side_length)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    Path("crops/huge.png").write_bytes(content)
    [_, line] = get_error_under_limits("embed", trained, "crops", "-o", "gallery.h5").strip().splitlines()
    assert "huge.png: it is over the limit" in line


HUGE_CONFIGS = {
    "too large": "#" * (2 << 20),
    "not a YAML config": "SEED: " + "[" * 500_000,
    "nested deeper": "DATA: " + "{a: " * 50 + "}" * 50,
    "aliases": "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
    "more than 32 files": f"_BASE_: [{', '.join(['demo.yaml'] * 10_000)}]",
    "config key": "".join(f"{n}: 1\n" for n in range(110_000)),
}


@pytest.mark.parametrize("cause", HUGE_CONFIGS)
def test_a_huge_config_is_rejected(cause):
    Path("huge.yaml").write_text(HUGE_CONFIGS[cause])
    assert cause in get_error_under_limits("train", "--config-file", "huge.yaml")


def test_a_huge_download_is_rejected_at_its_start():
    class EndlessHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", str(5 << 30))
            self.end_headers()
            with suppress(OSError):
                while True:
                    self.wfile.write(bytes(1 << 16))

    with HTTPServer(("127.0.0.1", 0), EndlessHandler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/model.safetensors"
        assert "over the limit of 4 GiB" in get_error_under_limits("test", "MODEL.WEIGHTS", url)
