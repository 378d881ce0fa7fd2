"""The reader of users' directories."""

import tempfile
from pathlib import Path

import pytest
from helpers import make_image, save_image
from helpers.own_data import CUSTOM_DATA_OVERRIDES, read_custom
from hypothesis import given, settings
from hypothesis import strategies as st

from reid_toolkit import UserError
from reid_toolkit.data.manifest import read_manifest


def create_files(root, names):
    for name in names:
        Path(root, name).parent.mkdir(parents=True, exist_ok=True)
        Path(root, name).write_text(name)
    return Path(root).resolve()


def read_annotations(root):
    """Returns "split identity camera tracklet modality" by relative path, with - for unknown."""
    manifest = read_manifest(root)
    samples = manifest.samples
    columns = manifest.split, samples.identity, manifest.camera_names, manifest.tracklet_names, samples.modality
    return {
        Path(path).relative_to(root).as_posix(): " ".join(str(cell) or "-" for cell in cells)
        for path, *cells in zip(samples.image, *columns)
    }


LAYOUTS = {
    "identities": {
        "ann/a.jpg": "train ann - - 0",
        "ann/day 2/b.JPG": "train ann - - 0",
        "test/c.jpg": "train test - - 0",
        "unlabeled/d.png": "train - - - 0",
        "-1/e.png": "train - - - 0",
    },
    "one identity": {"ann/a.jpg": "train ann - - 0"},
    "wrapper": {"data/people/ann/a.jpg": "train ann - - 0", "data/people/bob/a.jpg": "train bob - - 0"},
    "splits": {
        "train/1/a.jpg": "train 1 - - 0",
        "val/1/a.jpg": "train 1 - - 0",
        "unlabeled/a.jpg": "train - - - 0",
        "query/2/0002_c1s1_1_0.jpg": "query 2 1 - 0",
        "gallery/2/0002_c02s1_1_0.jpg": "gallery 2 2 - 0",
    },
    "query and test": {"query/2/a.jpg": "query 2 - - 0", "test/2/a.jpg": "gallery 2 - - 0"},
    "train and test": {"train/1/a.jpg": "train 1 - - 0", "test/2/a.jpg": "test 2 - - 0"},
    "query and gallery inside test": {
        "train/1/a.jpg": "train 1 - - 0",
        "test/query/2/a.jpg": "query 2 - - 0",
        "test/gallery/2/a.jpg": "gallery 2 - - 0",
    },
    "splits with affixes": {
        "bbox_train/1/a.jpg": "train 1 - - 0",
        "ValSet/1/a.jpg": "train 1 - - 0",
        "eval_images/2/a.jpg": "test 2 - - 0",
    },
    "market names beside another name": {
        "0001_c1.jpg": "train 0001 1 - 0",
        "0002_c2_f1.jpg": "train 0002 2 - 0",
        "preview.jpg": "train - - - 0",
    },
    "tracks": {"cam1/track_01/a.jpg": "train - cam1 track_01 0", "cam2/track_01/a.jpg": "train - cam2 track_01 0"},
    "tracks in identities": {
        "ann/track0/a.jpg": "train ann - ann/track0 0",
        "bob/track0/a.jpg": "train bob - bob/track0 0",
    },
    "market": {
        "mine/bounding_box_train/19021_c1s1_000001_00.jpg": "train 19021 1 - 0",
        "mine/query/0002_c12s1_000001_00.jpg": "query 0002 12 - 0",
        "mine/bounding_box_test/0000_c3s1_000001_00.jpg": "gallery - 3 - 0",
        "mine/bounding_box_test/-1_c3s1_000001_00.jpg": "gallery - 3 - 0",
    },
    "market names from zero": {
        "all/0000_c1_f001.jpg": "train 0000 1 - 0",
        "all/0001_c2_f001.jpg": "train 0001 2 - 0",
    },
    "market names sorted by identity": {
        "ann/0003_c1_f1.jpg": "train ann 1 - 0",
        "ann/0007_c2_f1.jpg": "train ann 2 - 0",
        "unlabeled/0009_c2_f1.jpg": "train - 2 - 0",
    },
    "tracker": {"crops/person/1/a.jpg": "train - - 1 0", "crops/person/2/a.jpg": "train - - 2 0"},
    "tracker with class numbers": {"crops/0/1/a.jpg": "train - - 1 0", "crops/0/2/a.jpg": "train - - 2 0"},
    "tracker per camera": {
        "door/crops/person/1/a.jpg": "train - door 1 0",
        "hall/crops/person/1/a.jpg": "train - hall 1 0",
    },
    "detector": {"crops/person/a.jpg": "train - - - 0", "crops/person/b.jpg": "train - - - 0"},
    "cameras": {"cam1/ann/a.jpg": "train ann cam1 - 0", "cam2/ann/a.jpg": "train ann cam2 - 0"},
    "cameras in identities": {
        "ann/cam_a/a.jpg": "train ann cam_a - 0",
        "Cameron/cam_b/a.jpg": "train Cameron cam_b - 0",
    },
    "modalities": {"Visible/ann/a.jpg": "train ann - - 0", "Thermal/ann/a.jpg": "train ann - - 1"},
}


@pytest.mark.parametrize("expected", LAYOUTS.values(), ids=LAYOUTS)
def test_layout_gives_splits_identities_cameras_and_tracklets(expected):
    assert read_annotations(create_files("root", [*expected, ".thumbnails/a.png", "._a.jpg", "Thumbs.db"])) == expected


def test_other_classes_and_other_directories_beside_splits_are_skipped_and_reported():
    tracker = read_manifest(create_files("crops", ["person/1/a.jpg", "car/2/a.jpg"]))
    assert len(tracker.samples) == 1
    assert "Skipped 1 images" in tracker.notes[0]
    market = read_manifest(create_files("market", ["query/1/a.jpg", "gallery/1/a.jpg", "gt_bbox/a.jpg"]))
    assert len(market.samples) == 2
    assert "gt_bbox" in market.notes[0]
    training = read_manifest(create_files("training", ["train/1/a.jpg", "extra/2/a.jpg"]))
    assert training.samples.identity.tolist() == ["1"]
    assert "extra" in training.notes[0]


def test_few_directories_that_share_many_subdirectory_names_are_ambiguous(reid):
    create_files("data", [f"{camera}/{identity}/a.jpg" for camera in ("door", "hall") for identity in range(10)])
    assert "either level may be the identities" in reid.error("data", *CUSTOM_DATA_OVERRIDES, "data")
    Path("data/door").rename("data/cam1")
    Path("data/hall").rename("data/cam2")
    assert len(read_manifest(Path("data")).samples.identities) == 10


def test_split_directories_are_trained_and_tested(reid):
    for split, identities in {"train": (1, 2, 3), "query": (4, 5), "gallery": (4, 5)}.items():
        for identity in identities:
            for index in range(2):
                save_image(f"data/{split}/{identity}/{index}.png", [identity, index, len(split)])
    assert read_custom("data").counts == {"train": 6, "query": 4, "gallery": 4}
    assert "single query, camera-free" in reid("data", *CUSTOM_DATA_OVERRIDES, "data").out


def test_figures_in_a_run_directory_are_not_an_identity():
    outputs = ["run/config.yaml", "run/metrics.jsonl", "run/samples/a.png"]
    outputs += ["runs/a/results.json", "runs/a/features.h5", "runs/a/ranks.png"]
    assert read_annotations(create_files("data", ["ann/a.jpg", *outputs])) == {"ann/a.jpg": "train ann - - 0"}


def test_crops_csv_annotates_its_directory():
    root = create_files("crops", ["door/1/a.jpg", "door/1/b.jpg"])
    (root / "crops.csv").write_text("path,camera,tracklet\ndoor/1/a.jpg,door,1\ndeleted.jpg,door,2\n")
    assert read_annotations(root) == {"door/1/a.jpg": "train - door 1 0", "door/1/b.jpg": "train - - - 0"}


@pytest.mark.parametrize("root", ["MOT17", "MOT17/train/MOT17-02", "MOT17/train/MOT17-02/img1"])
def test_mot_sequence_error_points_to_reid_crop(reid, root):
    create_files("MOT17/train/MOT17-02", ["img1/000001.jpg", "seqinfo.ini"])
    assert "reid crop" in reid.error("data", *CUSTOM_DATA_OVERRIDES, root)


def test_less_common_formats_are_read_and_unsupported_ones_counted(reid):
    create_files("data/ann", ["a.heic", "b.heic"])
    for suffix, image_format in {"jfif": "JPEG", "gif": "GIF", "avif": "AVIF", "ppm": "PPM"}.items():
        make_image().save(f"data/ann/a.{suffix}", image_format)
    output = reid("data", *CUSTOM_DATA_OVERRIDES, "data").out
    assert "All 4 images can be read" in output
    assert "not in a supported image format: 2 .heic" in output


def test_symbolic_links_are_followed_once():
    root = create_files("data", ["bob/a.jpg"])
    create_files("elsewhere", ["b.jpg"])
    for link, target in {
        "bob/loop": root,
        "alias": "bob",
        "parent": "..",
        "eve": "../elsewhere",
        "self": "self",
    }.items():
        (root / link).symlink_to(target)
    assert read_annotations(root) == {"bob/a.jpg": "train bob - - 0", "eve/b.jpg": "train eve - - 0"}


DIRECTORY_NAMES = (
    "train query gallery test person crops 0 1 -1 cam1 cam2 rgb ir track1 test_set unlabeled ann img1 gt .hidden é"
)
FILE_NAMES = "a.jpg b.PNG 0001_c1s1_1_0.jpg 0000_c0_1.jpg -1_c2_f1.jpg 0002_c.jpg notes.txt crops.csv .jpg"
relative_paths = st.builds(
    lambda directories, name: "/".join([*directories, name]),
    st.lists(st.sampled_from(DIRECTORY_NAMES.split()), max_size=4),
    st.sampled_from(FILE_NAMES.split()),
)


@settings(max_examples=80)
@given(st.sampled_from(list(LAYOUTS.values())), st.integers(0, 5), st.lists(relative_paths, max_size=5))
def test_mutated_layout_reads_each_image_once_or_reports_why_not(layout, kept_count, added):
    names = {*list(layout)[:kept_count], *added}
    expected = {name for name in names if name.lower().endswith((".jpg", ".png")) and "/." not in f"/{name}"}
    with tempfile.TemporaryDirectory() as directory:
        root = create_files(directory, names)
        try:
            dataset = read_custom(root)
        except UserError:
            return
    actual = [Path(row["path"]).relative_to(root).as_posix() for row in dataset.table]
    assert len(actual) == len(set(actual))
    assert set(actual) <= expected
    assert set(actual) == expected or any(note.startswith("Skipped") and directory in note for note in dataset.notes)
