import json
from pathlib import Path

import pytest
from helpers import save_image

import reid_toolkit


@pytest.fixture(scope="package")
def model(trained):
    return reid_toolkit.load(trained, "cpu", "float32")


@pytest.fixture
def crops(tmp_path):
    """Nine images: four of "ann" and five of "<script>"."""
    names = ["ann"] * 4 + ["<script>"] * 5
    return [str(save_image(tmp_path / f"crops/{name}/{index}.png", index)) for index, name in enumerate(names)]


@pytest.fixture
def crops_csv(crops):
    """The first eight crops as tracklets 1 and 2 of the cameras "door" and "hall". The last tracklet is infrared."""
    tracklets = ["Ann,door,1,", "Ann,hall,1,", ",door,2,", "Bob,hall,2,infrared"]
    rows = [f"{path},{tracklets[index // 2]}" for index, path in enumerate(crops[:8])]
    Path("crops.csv").write_text("\n".join(["path,identity,camera,tracklet,modality", *rows]))
    return "crops.csv"


@pytest.fixture
def search(reid, trained):
    """Runs `reid search --json`, and returns each query's matches."""

    def run_search(*arguments):
        return [record["matches"] for record in json.loads(reid("search", trained, *arguments, "--json").out)]

    return run_search
