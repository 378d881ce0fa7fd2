import random
from itertools import product
from pathlib import Path

import pytest
from helpers import load_run_results, make_small_market, save_image

from reid_toolkit import UserError
from reid_toolkit.registry import DATASETS


def test_market_reader_accepts_irregular_names_and_drops_junk(tmp_path):
    root = make_small_market(tmp_path / "Market-1501-v15.09.15")
    for name in ("1488_c1s6_023021_00.jpg.jpg", "1489_c12s1_000001_00.JPG", "-1_c1s1_0_0.jpg", "0000_c1s1_0_0.jpg"):
        for part in ("bounding_box_train", "bounding_box_test"):
            save_image(root / part / name)
    for name in ("Thumbs.db", ".DS_Store", "._0003_c1s1_000001_00.jpg"):
        (root / "bounding_box_train" / name).write_text("not an image")
    dataset = DATASETS["market1501"](tmp_path)
    assert dataset.train.identities.tolist() == ["0003", "0122", "0769", "0800", "1488", "1489"]
    assert dataset.train.labeled.all()
    assert dataset.train.camera[-2:].tolist() == [1, 12]
    assert dataset.evaluation_splits[0].galleries[0].identities.tolist() == [
        "0000",
        "0004",
        "0123",
        "0770",
        "0801",
        "1488",
        "1489",
    ]


def test_name_in_another_form_is_rejected(tmp_path):
    save_image(make_small_market(tmp_path) / "query/c2_002_90.png")
    with pytest.raises(UserError, match=r"c2_002_90.png is not named .* 0002_c1s1_000451_03.jpg"):
        DATASETS["market1501"](tmp_path)


def test_incomplete_copy_is_reported_and_its_results_are_marked(reid, tmp_path):
    data = "DATA.NAME", "market1501", "DATA.ROOT", make_small_market(tmp_path / "copy")
    warning = "found 16 train images where a complete copy has 12,936"
    assert warning in reid("data", *data).out
    assert warning in load_run_results(reid.train(*data))["non_standard"]


def test_unreadable_images_in_any_split_stop_a_run_before_it_starts(reid, tmp_path):
    data = "DATA.NAME", "market1501", "DATA.ROOT", make_small_market(tmp_path / "copy")
    for part in ("bounding_box_train", "query"):
        (tmp_path / "copy" / part / "0003_c1s1_9_9.jpg").touch()
    for message in (reid.get_train_error(*data), reid.error("data", *data)):
        assert message.count("0003_c1s1_9_9.jpg") == 2


def test_missing_dataset_error_shows_the_expected_entries_and_similar_directories(reid):
    make_small_market(Path("downloads/Market-1501"))
    message = reid.get_train_error("DATA.NAME", "dukemtmc", "DATA.ROOT", "downloads")
    assert all(text in message for text in ("DATA.ROOT", "bounding_box_test/", str(Path("downloads/Market-1501"))))


@pytest.mark.parametrize("root", ["downloads", "downloads/archive", "downloads/archive/Market-1501/query"])
def test_dataset_is_found_from_a_root_that_is_too_shallow_or_too_deep(tmp_path, root):
    expected = make_small_market(tmp_path / "downloads/archive/Market-1501")
    assert DATASETS["market1501"](tmp_path / root).root == expected


@pytest.mark.parametrize(("pattern", "release"), [("{}", "V1"), ("mask_{}_v2", "V2")])
@pytest.mark.parametrize("from_windows", [False, True])
def test_msmt17_releases_and_index_files_from_windows(tmp_path, pattern, release, from_windows):
    for part, split in {"train": "train", "val": "train", "query": "test", "gallery": "test"}.items():
        save_image(tmp_path / pattern.format(split) / f"my {part}/0007_045_12_0303morning_0006_2.jpg")
        line = f"my {part}/0007_045_12_0303morning_0006_2.jpg 7\n"
        text = "\ufeff\r\n" + line.replace("/", "\\").replace("\n", " \r\n\r\n") if from_windows else line
        (tmp_path / f"list_{part}.txt").write_bytes(text.encode())
    dataset = DATASETS["msmt17"](tmp_path, with_validation=True)
    assert (dataset.title, dataset.counts) == (f"MSMT17 {release}", {"train": 2, "query": 1, "gallery": 1})
    assert (dataset.train.camera.tolist(), len(dataset.train.identities)) == ([12, 12], 1)


def test_the_community_gallery_follows_pythons_generator_despite_stray_files(tmp_path):
    (tmp_path / "exp").mkdir()
    for name, identities in {"train": "1", "val": "2", "test": "10,6"}.items():
        (tmp_path / f"exp/{name}_id.txt").write_text(identities + "\r\n")
    for camera in range(1, 7):
        for identity in (1, 2, 6, 10):
            directory = tmp_path / f"cam{camera}/{identity:04d}"
            directory.mkdir(parents=True)
            for name in ["._0001.jpg", "Thumbs.db", *(f"{n:04d}.jpg" for n in range(20))]:
                (directory / name).touch()
    all_search, indoor, *_ = DATASETS["sysu_mm01"](tmp_path).evaluation_splits
    assert [int(Path(path).stem) for path in all_search.galleries[0].image] == [12, 13, 1, 8, 16, 15, 12, 9]
    rng = random.Random(9)
    assert [int(Path(path).stem) for path in indoor.galleries[9].image] == [rng.choice(range(20)) for _ in range(4)]


def test_a_regdb_model_is_rejected_on_another_trial(reid, tmp_path):
    root = tmp_path / "RegDB"
    (root / "idx").mkdir(parents=True)
    for trial, split, modality in product((1, 2), ("train", "test"), ("visible", "thermal")):
        identities = (0, 1) if (trial == 1) == (split == "train") else (2, 3)
        names = [(f"{modality}/{identity}_{n}.bmp", identity % 2) for identity in identities for n in range(4)]
        for seed, (name, _) in enumerate(names):
            save_image(root / name, seed)
        (root / f"idx/{split}_{modality}_{trial}.txt").write_text("".join(f"{name} {label}\n" for name, label in names))
    run = reid.train("DATA.NAME", "regdb", "DATA.ROOT", root, "DATA.LABELED_RATIO", "1")
    assert [row["protocol"] for row in load_run_results(run)["results"]] == ["visible to thermal", "thermal to visible"]
    assert "RegDB trial 1" in reid("test", "MODEL.WEIGHTS", run).out
    assert "trained on RegDB trial 1" in reid.error("test", "MODEL.WEIGHTS", run, "DATA.regdb.trial", "2")
