"""The rule for output paths, and what commands print."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import PROJECT, TESTS, TINY, make_image, save_image
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from matplotlib.image import imsave

from reid_toolkit import UserError
from reid_toolkit.console import escape_text
from reid_toolkit.storage.outputs import check_output, record_output
from reid_toolkit.viz.style import save_figure


def test_an_output_is_never_an_input_by_any_name():
    save_figure(Path("plot.png"), Figure)
    check_output(Path("plot.png"), inputs=["market1501/semi10", "https://example.org/model"])
    Path("hard.png").hardlink_to("plot.png")
    for name in ("plot.png", "hard.png", f"../{Path.cwd().name}/plot.png"):
        with pytest.raises(UserError, match="also an input"):
            check_output(Path(name), inputs=["plot.png"])


@pytest.mark.parametrize("name", ["photo.png", "photo.jpg", "photo.html", "photo.h5", "photo.onnx", "photo.csv"])
def test_a_file_of_another_type_is_not_replaced(name):
    with pytest.raises(UserError, match="already exists"):
        check_output(save_image(name))


def test_a_crop_that_matplotlib_saved_is_not_replaced(reid, trained):
    imsave("crop.png", make_image())
    assert "already exists" in reid.error("visualize", "curves", trained, "-o", "crop.png")


@pytest.mark.parametrize("name", ["curves.svg", "page.html"])
def test_a_figure_or_page_is_replaced_until_it_is_edited(reid, trained, name):
    image = save_image("crops/a.png")
    commands = {
        "curves.svg": ["visualize", "curves", trained, "-o", name],
        "page.html": ["search", trained, image, "--gallery", "crops", "--html", name],
    }
    reid(*commands[name])
    reid(*commands[name])
    edited = Path(name).read_bytes() + b"<!-- a note -->"
    Path(name).write_bytes(edited)
    assert "was edited" in reid.error(*commands[name])
    assert Path(name).read_bytes() == edited


@pytest.mark.parametrize("name", ["split.json", "features.h5", "inputs.json", "samples/epoch_001.png"])
def test_a_run_replaces_no_file_in_its_output_directory(reid, trained, name):
    content = save_image(f"out/{name}").read_bytes()
    assert name in reid.error("train", "--config-file", TINY, "OUTPUT_DIR", "out")
    assert name in reid.error("test", "MODEL.WEIGHTS", trained, "OUTPUT_DIR", "out")
    assert Path("out", name).read_bytes() == content


def test_resuming_keeps_a_users_own_config_file(reid):
    text = f"# My notes\n_BASE_: {TINY}\nSOLVER: {{EPOCHS: 1}}\n"
    Path("mine").mkdir()
    Path("mine/config.yaml").write_text(text)
    reid("train", "--resume", "OUTPUT_DIR", "mine")
    assert [file.read_text() for file in Path("mine").glob("config.yaml.*.bak")] == [text]


def test_a_file_in_the_wrong_role_is_named_by_its_type(reid, trained):
    image = save_image("crops/a.png")
    Path("crops.xlsx").write_bytes(b"PK\x03\x04")
    assert "workbook" in reid.error("search", trained, image, "--gallery", "crops.xlsx")
    assert "workbook" in reid.error("search", trained, "crops.xlsx", "--gallery", "crops")
    assert "suffix .h5" in reid.error("embed", trained, "crops", "-o", "gallery.csv")
    assert "training state" in reid.error("test", "MODEL.WEIGHTS", trained / "checkpoint.pt")
    assert "ONNX export" in reid.get_train_error("MODEL.WEIGHTS", TESTS / "deploy/version_1.onnx")
    assert "only to `reid data suggest`" in reid.error("data", "-o", "suggestions.csv")


def test_unrecorded_outputs_of_release_0_1_are_replaced():
    for name in ("plot.png", "plot.pdf", "plot.svg"):
        Figure().savefig(name, dpi=170)
        check_output(Path(name))
    check_output(TESTS / "formats/v1/gallery.h5")


def test_a_recorded_output_is_replaced_until_it_is_edited():
    path = Path("links.csv")
    path.write_text("a,b\n")
    record_output(path)
    check_output(path)
    path.write_text("a,c\n")
    with pytest.raises(UserError, match="was edited"):
        check_output(path)


@pytest.mark.parametrize(
    ("name", "message"), [(".", "is a directory"), ("file/page.html", "is a file"), ("page.jpg", "must end in .html")]
)
def test_an_unusable_output_path_is_rejected(name, message):
    Path("file").touch()
    with pytest.raises(UserError, match=message):
        check_output(Path(name), suffixes=[".html"])


@given(st.text(st.characters(max_codepoint=0x2100)))
def test_escaped_text_is_one_line_and_keeps_printable_characters(text):
    escaped = escape_text(f"<{text}\x1b[2J\x9b\r\n>")
    assert escaped.endswith(r"\x1b[2J\x9b\r\n>")
    assert len(escaped.splitlines()) == 1
    assert escaped.startswith(f"<{text}") or not text.isprintable()


def test_an_error_message_escapes_control_characters(reid):
    assert r"'\x1b[2J'" in reid.error("train", "\x1b[2J", "1")


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX pipes")
def test_a_closed_pipe_exits_quietly():
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = [sys.executable, "-m", "reid_toolkit", "sweep", "sweeps/label_shares.yaml", "--table-only"]
    command += ["OUTPUT_DIR", str(Path("out").absolute())]
    process = subprocess.run(command, stdout=write_end, stderr=subprocess.PIPE, cwd=PROJECT)
    os.close(write_end)
    assert (process.returncode, process.stderr) == (141, b"")
