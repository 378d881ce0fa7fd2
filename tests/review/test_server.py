"""The server's guards, its files, and recovery after a crash."""

import io
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import PROJECT
from helpers.review import Client, read_column, read_pairs, read_rows, serve_review, write_run
from PIL import Image

from reid_toolkit.review import outputs
from reid_toolkit.storage.table import write_table


@pytest.fixture
def run():
    return write_run("run")


def test_requests_need_the_token_a_local_host_and_the_same_origin(run):
    with serve_review(run) as client:
        assert client.address.hostname == "127.0.0.1"
        action = json.dumps({"type": "accept", "revision": 0, "identities": [client.find_identity("left")]})
        for path in ("/", "/api/state", "/images/0", "/wrong/api/state", "/%C3%A9/", client.address.path[:-2] + "/"):
            assert client.send_request(path)[0] == 403
        for host in ("example.test", "localhost.example.test", "127.0.0.1.example.test:80"):
            assert client.send_request("api/state", Host=host, Origin=None)[0] == 403
        for origin in ("http://example.test", "http://127.0.0.1:1", "null", None):
            assert client.send_request("api/actions", action, Origin=origin)[0] == 403
        assert not (run / "review.jsonl").exists()
        assert client.send_request("api/actions", action, Host="localhost:9", Origin="http://localhost:9")[0] == 200
        assert read_column(run, "identity")[0] == "left"


def test_only_images_of_the_dataset_are_served(run):
    (run / "crops/001.png").write_text("not an image")
    with serve_review(run) as client:
        assert Image.open(io.BytesIO(client.send_request("images/10")[1])).getpixel((4, 4)) == pytest.approx(
            (70, 0, 0), abs=2
        )
        for path in ("images/1", "images/36", "images/-1", "images/" + "9" * 5000, "images/../../config.yaml"):
            assert client.send_request(path)[0] == 404
        for path in ("../server.py", "%2e%2e/server.py", "api/crops/36", "api/identities/99"):
            assert client.send_request(path)[0] == 404


def test_invalid_actions_change_nothing(run):
    with serve_review(run) as client:
        left = client.find_identity("left")
        results = [
            client.perform("undo"),
            client.perform("explode"),
            client.perform("merge", identities=[left]),
            client.perform("split", images=[0, 1, 2]),
            client.perform("remove", images=[0, 1, 2]),
            client.perform("remove", images=[23]),
            client.perform("answer", question=[0, 0], relation="same"),
            client.answer("maybe"),
            *(client.perform("remove", images=images) for images in ([], [-1], [36], [1.0], [True], "1", None)),
            *(
                client.perform("rename", identities=[left], name=name)
                for name in (" ", "a\nb", "x" * 101, "bob", "unknown", 7)
            ),
            *(json.loads(client.send_request("api/actions", body)[1]) for body in ("", "[]", "{}", "[" * 100_000)),
        ]
        assert all(result["error"] for result in results)
        assert not (run / "review.jsonl").exists()


def test_sigkill_and_a_torn_line_lose_no_confirmed_action(run, reid):
    input_files = {file: file.read_bytes() for file in run.rglob("*") if file.is_file()}
    command = [sys.executable, "-m", "reid_toolkit", "review", run, "--no-browser"]
    environment = os.environ | {"PYTHONPATH": str(PROJECT)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            client = Client(process.stdout.readline().split()[-1])
            assert "Another `reid review`" in reid.error("review", run, "--no-browser")
            client.answer("different")
            client.perform("remove", images=[30])
            client.perform("undo")
            client.perform("rename", identities=[client.find_identity("left")], name="=1+1")
        finally:
            process.send_signal(signal.SIGKILL)
    pairs = read_pairs(run)
    assert len(pairs) == 1
    assert read_column(run, "identity")[:3] == ["'=1+1"] * 3

    with (run / "review.jsonl").open("a") as stream:
        stream.write('{"format_version": 1, "summ')
    (run / "constraints.csv").unlink()
    with serve_review(run) as client:
        assert read_pairs(run) == pairs
        assert client.perform("undo")["summary"] == "Undone: Renamed left to =1+1"
    with serve_review(run) as client:
        assert client.get_json("state")["answer_count"] == 1
    assert read_column(run, "identity")[:3] == [""] * 3
    assert {file: file.read_bytes() for file in input_files} == input_files


def test_edited_output_is_never_replaced(run, reid):
    file = run / "reviewed.csv"
    with serve_review(run) as client:
        file.write_text("my edits")
        [warning] = client.perform("accept", identities=[client.find_identity("left")])["state"]["warnings"]
    assert "was edited" in warning
    assert "was edited" in reid.error("review", run, "--no-browser")
    assert file.read_text() == "my edits"
    file.rename("mine.csv")
    with serve_review(run):
        assert read_column(run, "identity")[0] == "left"


def test_long_files_are_complete_on_exit_and_keep_other_rows_and_columns(run, monkeypatch):
    monkeypatch.setattr(outputs, "MAX_SYNCHRONOUS_ROW_COUNT", 0)
    with serve_review(run) as client:
        client.perform("accept", identities=[client.find_identity("left")])
        client.perform("remove", images=[29])
    expected_rows = read_rows(run / "pseudo_labels.csv")
    for row in expected_rows[:3]:
        row["identity"] = "left"
    expected_rows[29]["guess"] = ""
    assert read_rows(run / "reviewed.csv") == expected_rows
    assert read_pairs(run) == {(24, 29, "different")}


def test_decisions_from_the_table_and_an_earlier_review_are_kept(run):
    rows = read_rows(run / "pseudo_labels.csv")
    rows[0]["accepted"] = "x"
    rows[18]["accepted"] = "No"
    write_table(run / "pseudo_labels.csv", rows[::-1])
    pairs = [(0, 3, "same"), (6, 12, "different")]
    earlier_rows = [{"path_a": rows[a]["path"], "path_b": rows[b]["path"], "relation": name} for a, b, name in pairs]
    write_table(Path("earlier.csv"), earlier_rows)
    (run / "config.yaml").write_text("DATA: {NAME: custom, CONSTRAINTS_FILE: earlier.csv}")
    with serve_review(run):
        guesses = read_column(run, "guess")[::-1]
    assert read_pairs(run) == {*pairs, (18, 19, "different")}
    assert read_column(run, "identity")[-1] == guesses[3] == "left"
    assert len(set(guesses[6:12])) == len(set(guesses[12:18])) == 1
    assert guesses[6] != guesses[12]
    assert guesses[18] == ""


def test_bad_sources_get_one_clear_error(run, reid):
    assert "no run directory" in reid.error("review", "absent")
    assert "config.yaml" in reid.error("review", run / "crops")
    assert "--port" in reid.error("review", run, "--port", "70000")
    with serve_review(write_run("other")) as client:
        assert "Choose another --port" in reid.error("review", run, "--port", client.address.port)
    (run / "review.jsonl").write_text("{}\n")
    assert "line 1" in reid.error("review", run)
    shutil.rmtree(run / "crops")
    assert "images" in reid.error("review", run)


@pytest.mark.parametrize("accepts_identity", [False, True])
def test_printed_command_trains_on_the_review(trained, reid, accepts_identity):
    run = shutil.copytree(trained, Path("my run").absolute())
    if accepts_identity:
        (run / "training_features.h5").unlink(missing_ok=True)  # as in a run of the previous release
    with serve_review(run) as client:
        client.answer("different")
        client.answer("same")
        if accepts_identity:
            identity = client.get_json("identities?limit=1")["identities"][0]
            client.perform("rename", identities=[identity["id"]], name="ann")
        command = shlex.split(client.get_json("state")["commands"]["Train"])
    reid(*command[1:])

    result = Path(command[-1])
    assert (result / "results.json").exists()
    name_by_file = {
        Path(row["path"]).name: row["identity"] or row["guess"] for row in read_rows(result / "pseudo_labels.csv")
    }
    assert ("ann" in name_by_file.values()) == accepts_identity
    for row in read_rows(run / "constraints.csv"):
        first, second = (name_by_file[Path(row[column]).name] for column in ("path_a", "path_b"))
        assert (first == second) == (row["relation"] == "same") or not (first or second)


def test_printed_commands_link_and_train_on_a_review_of_links(trained, reid):
    images = sorted((write_run("run") / "crops").iterdir())
    rows = [
        {"path": str(path), "camera": str(index // 18), "tracklet": str(index // 3), "confidence": "mine"}
        for index, path in enumerate(images)
    ]
    write_table(Path("crops.csv"), rows)
    reid("link", trained, "crops.csv", "-o", "links.csv")
    assert "not an output of `reid link`" in reid.error("review", "crops.csv")
    with serve_review("links.csv") as client:
        client.perform("split", images=[0, 35])
        state = client.get_json("state")
    directory = Path(state["directory"])
    assert read_column(directory, "guess").count("new_0001") == 6
    assert set(read_column(directory, "confidence")) == {"mine"}

    reid(*shlex.split(state["commands"]["Link again"])[1:])
    identities = {row["tracklet"]: row["identity"] for row in read_rows("links_reviewed.csv")}
    assert identities["0"] == identities["11"]
    with serve_review("links_reviewed.csv") as client:
        assert read_pairs(Path(client.get_json("state")["directory"])) == read_pairs(directory)
    reid(*shlex.split(state["commands"]["Train"])[1:], "SOLVER.EPOCHS", "1", "SOLVER.STEPS_PER_EPOCH", "1")


def test_suggested_pairs_are_distinct_and_ranked(trained, reid):
    reid("data", "suggest", "MODEL.WEIGHTS", trained, "--pairs", "--count", "5", "-o", "pairs.csv")
    rows = read_rows("pairs.csv")
    assert len({frozenset((row["path_a"], row["path_b"])) for row in rows}) == 5
    gains = [float(row["expected_gain"]) for row in rows]
    assert gains == sorted(gains, reverse=True)
    write_table(Path("pairs.csv"), [row | {"relation": "different"} for row in rows])
    reid.train("DATA.CONSTRAINTS_FILE", "pairs.csv")
