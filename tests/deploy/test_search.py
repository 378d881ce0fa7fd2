from pathlib import Path

import numpy as np
import pytest
from helpers import save_image


def get_paths(matches):
    return [match["path"] for match in matches]


def test_matches_are_ordered_by_cosine(reid, trained, search, model, crops):
    cosines = model.embed(crops) @ model.embed(crops[2])[0]
    reid("embed", trained, "crops", "-o", "gallery.h5")
    for gallery in ("gallery.h5", "crops"):
        [matches] = search(crops[2], "--gallery", gallery, "--top", "5")
        assert get_paths(matches) == [crops[index] for index in np.argsort(-cosines)[:5]]
        assert matches[0]["name"] == "ann"


def test_text_and_page_show_each_match_and_survive_a_deleted_image(reid, trained, crops, crops_csv):
    reid("embed", trained, crops_csv, "-o", "gallery.h5")
    Path(crops[7]).unlink()
    lines = reid("search", trained, "crops/ann", "--gallery", "gallery.h5", "--html", "page.html").out.splitlines()
    assert len(lines) == 4 * 9
    assert lines[:2] == [str(Path("crops/ann/0.png")), f"   1.000  {crops[0]}  Ann  camera door, tracklet 1"]
    page = Path("page.html").read_text()
    assert page.count("<img") == 4 * 8
    assert "camera hall, tracklet 2" in page
    assert "<script>" not in page


def test_the_page_replaces_no_image(reid, trained, crops):
    content = Path(crops[0]).read_bytes()
    assert crops[0] in reid.error("search", trained, "--gallery", "crops", "--html", crops[0], crops[1])
    assert Path(crops[0]).read_bytes() == content


def test_control_characters_in_names_are_escaped(reid, trained):
    path = save_image("crops/a\x1b[2J\nb/0.png")
    output = reid("search", trained, path, "--gallery", "crops").out
    assert "\x1b" not in output
    assert len(output.splitlines()) == 2


def test_a_tracklet_query_is_its_mean_feature_and_excludes_its_own_images(search, model, crops, crops_csv):
    features = model.embed(crops[:8])
    mean_feature = features[2:4].sum(0)
    cosines = features @ mean_feature / np.linalg.norm(mean_feature)
    expected = [index for index in np.argsort(-cosines) if index not in (2, 3)]
    selection = ["--tracklet", "1", "--camera", "hall"]
    for matches in (
        search(crops_csv, "--gallery", crops_csv)[1],
        *search("--gallery", crops_csv, *selection),
        *search(crops_csv, "--gallery", crops_csv, *selection),
        *search("crops/ann/2.png", "crops/ann/3.png", "--gallery", crops_csv, "--as-tracklet"),
    ):
        assert get_paths(matches) == [crops[index] for index in expected]
        assert [match["similarity"] for match in matches] == pytest.approx(cosines[expected], abs=1e-4)


def test_matches_can_exclude_the_query_camera_or_a_modality(search, crops, crops_csv):
    def list_cameras(*arguments):
        results = search(*arguments, "--gallery", crops_csv, "--exclude-same-camera")
        return [[match["camera"] for match in matches] for matches in results]

    assert list_cameras(crops_csv, "--pool-tracklets") == [["hall"] * 2, ["door"] * 2] * 2
    assert list_cameras("crops/ann/0.png") == [["hall"] * 4]
    assert list_cameras(crops[8], "--camera", "hall") == [["door"] * 4]
    assert sorted(get_paths(*search(crops[0], "--gallery", crops_csv, "--among", "infrared"))) == crops[6:8]


def test_a_cosine_threshold_drops_weaker_matches(reid, trained, search, crops):
    [matches] = search(crops[0], "--gallery", "crops")
    threshold = (matches[2]["similarity"] + matches[3]["similarity"]) / 2
    assert search(crops[0], "--gallery", "crops", f"--threshold={threshold}") == [matches[:3]]
    assert "no match" in reid("search", trained, crops[8], "--gallery", "crops/ann", "--threshold", "1").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("query.png --threshold 70", "[-1, 1]"),
        ("query.png --threshold nan", "[-1, 1]"),
        ("query.png --threshold 0,7", "[-1, 1]"),
        ("query.png --false-match-rate 0.01", "--threshold DIRECTORY"),
        ("query.png --false-match-rate 0.01 --threshold 0.5", "--threshold DIRECTORY"),
        ("query.png --false-match-rate 5 --threshold RUN", "(0, 1)"),
        ("query.png --false-match-rate 1e-9 --threshold RUN", "larger test set"),
        ("query.png --exclude-same-camera", "--camera"),
        ("--tracklet 1", "door, hall"),
        ("--tracklet 3", "no tracklet 3"),
        ("", "Pass a QUERY"),
    ],
)
def test_invalid_options_are_rejected(reid, trained, crops_csv, arguments, message):
    save_image("query.png")
    arguments = [trained if argument == "RUN" else argument for argument in arguments.split()]
    assert message in reid.error("search", trained, "--gallery", crops_csv, *arguments)
