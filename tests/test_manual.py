"""Runs the manual's commands and snippets as they are printed, on small fixtures for the files that they name."""

import logging
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import PROJECT, make_identity_features, make_image, save_image
from helpers.docs import PAGES

import reid_toolkit
from reid_toolkit.cli import main
from reid_toolkit.config import load_config, parse_overrides
from reid_toolkit.tracking.synthetic_video import write_synthetic_videos
from reid_toolkit.workflows.api import train
from reid_toolkit.workflows.sweep import Sweep

SHORT_RUN_OVERRIDES = [
    *["SOLVER.EPOCHS", "1", "SOLVER.STEPS_PER_EPOCH", "2"],
    *["MODEL.PRETRAINED", "False", "INPUT.SIZE", "32,16"],
]
REAL_DATA_PATTERN = "market1501|market_ir"
OPTIONAL_IMPORT_PATTERN = r"(?m)^(from|import) (boxmot|trackers)\b"  # such snippets are only compiled


def read_code_blocks(page):
    return re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    directory = tmp_path_factory.mktemp("workspace")
    rows = ["path,identity,camera"]
    for identity, index in np.ndindex(12, 4):
        save_image(directory / f"crops/{identity}/{index}.png", [identity, index])
        rows.append(f"crops/{identity}/{index}.png,{identity if index else ''},{index % 2}")
    (directory / "crops.csv").write_text("\n".join(rows))
    save_image(directory / "query.jpg")
    write_synthetic_videos(directory, ["door", "hall"], identity_count=4)
    shutil.copytree(PROJECT / "examples", directory / "examples")
    overrides = ["DATA.ROOT", str(directory / "crops.csv"), "MODEL.BACKBONE", "small_cnn", *SHORT_RUN_OVERRIDES]
    main(["train", "--config-file", "custom.yaml", *overrides, "OUTPUT_DIR", str(directory / "runs/mine")])
    return directory


def run_command(reid, monkeypatch, line):
    program, *arguments = shlex.split(re.sub(r"^(python|torchrun .*) tools/(\w+)\.py", r"reid \2", line), comments=True)
    if program == "export":
        monkeypatch.setenv(*arguments[0].split("="))
        assert "shop/semi10" in reid("zoo", "list").out
    elif program == "make":
        assert f"\n{arguments[0]}:" in (PROJECT / "Makefile").read_text()
    elif program != "reid":
        assert program == "pip"
    elif re.search(REAL_DATA_PATTERN, line):
        file, *overrides = arguments[arguments.index("--config-file") + 1 :]
        load_config(file, overrides)
    elif arguments[0] == "review":
        monkeypatch.setattr("reid_toolkit.review.server.ReviewServer.serve", lambda self: None)
        reid(*arguments, "--no-browser")
    elif arguments[0] == "train":
        if "runs/mine" in arguments:
            shutil.rmtree("runs/mine")
        reid(*arguments, *SHORT_RUN_OVERRIDES)
    else:
        if "import" in arguments:
            models = pytest.importorskip("pyppbox_torchreid.models")
            torch.save({"state_dict": models.osnet_x0_25(2, pretrained=False).state_dict()}, arguments[2])
        reid(*("runs/mine" if argument == "MODEL" else argument for argument in arguments))


def train_briefly(config_file, overrides=None, **options):
    return train(config_file, (overrides or {}) | parse_overrides(SHORT_RUN_OVERRIDES), **options)


def run_snippet(code):
    compiled_code = compile(code, "snippet", "exec")
    if re.search(OPTIONAL_IMPORT_PATTERN, code):
        return
    features, identities = make_identity_features(10, 6)
    cameras = 1 + np.arange(60) % 3
    namespace = {
        "__name__": __name__,
        "features": features,
        "identities": [*identities[:30].astype(str), *[""] * 30],
        "cameras": cameras,
        "tracklets": identities,
        "paths": [f"{index}.jpg" for index in range(60)],
        "paths_or_images": ["query.jpg"],
        "frame": np.asarray(make_image(size=(160, 120))),
        "boxes_xyxy": [[10, 5, 50, 110]],
    }
    for split, indices in (("query", slice(20)), ("gallery", slice(20, 60))):
        namespace[split] = features[indices]
        namespace[f"{split}_ids"] = identities[indices]
        namespace[f"{split}_cameras"] = cameras[indices]
    exec(compiled_code, namespace)


@pytest.mark.parametrize(
    "page", list(filter(read_code_blocks, PAGES)), ids=lambda page: f"{page.parent.name}/{page.name}"
)
def test_every_command_and_snippet_works(reid, monkeypatch, caplog, workspace, page):
    shutil.copytree(workspace, ".", dirs_exist_ok=True)
    monkeypatch.setattr(reid_toolkit, "train", train_briefly)
    caplog.set_level(logging.INFO, "reid_toolkit")  # restores the level after a snippet has changed it
    examples = [file.read_text() for file in PROJECT.glob("examples/*/*.py")]  # --user-dir runs these
    for language, text in read_code_blocks(page):
        if language == "python" and text not in examples:
            run_snippet(text)
        elif language == "yaml":
            Path("snippet.yaml").write_text(text)
            if "METHODS:" in text:
                assert Sweep("snippet.yaml").runs
            else:
                load_config("snippet.yaml", user_dir="examples/nearest_person" if "nearest_person" in text else None)
        elif not language:
            for line in text.splitlines():
                run_command(reid, monkeypatch, line)
