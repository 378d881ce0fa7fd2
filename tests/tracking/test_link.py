import csv
import shutil
from pathlib import Path

import motmetrics
import numpy as np
import pytest
from sklearn.metrics.cluster import pair_confusion_matrix

from reid_toolkit.tracking.link_file import read_link_file
from reid_toolkit.tracking.metrics import compute_link_metrics

LINK = ("link", "synthetic/demo", "crops/crops.csv", "-o", "links.csv")

pytestmark = pytest.mark.usefixtures("videos")


def read_identities(file="links.csv", column="identity"):
    with Path(file).open(encoding="utf-8-sig", newline="") as stream:
        return {(row["camera"], row["tracklet"]): row[column] for row in csv.DictReader(stream)}


def group_tracklets(identities):
    return {frozenset(key for key in identities if identities[key] == name) for name in identities.values()}


def find_crop(key):
    return min(Path("crops", key[0]).glob(f"{key[1]}_*.jpg"))


def test_link_recovers_the_identities_and_writes_every_output(reid):
    outcome = reid(*LINK, "--mot-directory", "global", "--html", "links.html", "--truth", "truth.csv")
    identities = read_identities()
    assert group_tracklets(identities) == group_tracklets(read_identities("truth.csv"))
    assert min(map(float, read_identities(column="confidence").values())) > 0.6
    assert outcome.out.count("100.0") == 4
    assert Path("links.csv").read_text("utf-8-sig").startswith("camera,tracklet,identity,confidence\n")
    for camera in ("door", "hall"):
        expected = np.loadtxt(f"{camera}.txt", delimiter=",")
        expected[:, 1] = [int(identities[camera, f"{track_id:.0f}"]) for track_id in expected[:, 1]]
        assert np.loadtxt(f"global/{camera}.txt", delimiter=",").tolist() == sorted(expected.tolist())
    assert Path("links.html").read_text().count("<section>") == 8
    content = read_link_file(Path("links.csv"))
    assert dict(zip(zip(content.cameras, content.tracklets), content.identities)) == identities


def test_labels_are_kept_propagated_and_escaped(reid):
    first, second = sorted(min(group_tracklets(read_identities("truth.csv")), key=sorted))
    labels = {first: "<b>ann</b>", ("door", "5"): "40"}
    header, *lines = Path("crops/crops.csv").read_text("utf-8-sig").splitlines()
    lines = [f"{line},{labels.get(tuple(line.split(',')[1:3]), '')}" for line in lines]
    Path("crops/crops.csv").write_text("\n".join([f"{header},identity", *lines]))
    reid(*LINK, "--mot-directory", "global", "--html", "links.html")
    identities = read_identities()
    assert identities[first] == identities[second] == "<b>ann</b>"
    assert identities["door", "5"] == read_identities(column="mot_id")["door", "5"] == "40"
    assert group_tracklets(read_identities(column="mot_id")) == group_tracklets(identities)
    assert "<b>" not in Path("links.html").read_text()


def test_constraints_are_satisfied_and_contradictions_reported(reid):
    first, second, *_ = sorted(map(sorted, group_tracklets(read_identities("truth.csv"))))
    pairs = [(*first, "different"), (first[0], second[1], "same")]
    lines = [f"{find_crop(key_a)},{find_crop(key_b)},{relation}\n" for key_a, key_b, relation in pairs]
    Path("constraints.csv").write_text("".join(["path_a,path_b,relation\n", *lines]))
    reid(*LINK, "--constraints", "constraints.csv")
    identities = read_identities()
    assert identities[first[1]] != identities[first[0]] == identities[second[1]]
    with Path("constraints.csv").open("a") as stream:
        stream.write(lines[0].replace("different", "same"))
    assert "contradiction" in reid.error(*LINK, "--constraints", "constraints.csv")


def test_a_rejected_pseudo_label_is_not_linked_again(reid):
    pair = sorted(min(group_tracklets(read_identities("truth.csv")), key=sorted))
    decisions = {pair[0]: "new_1,no", pair[1]: "new_1,"}
    header, *lines = Path("crops/crops.csv").read_text("utf-8-sig").splitlines()
    lines = [f"{line},{decisions.get(tuple(line.split(',')[1:3]), ',')}" for line in lines]
    Path("crops/crops.csv").write_text("\n".join([f"{header},guess,accepted", *lines]))
    reid(*LINK)
    assert read_identities()[pair[0]] != read_identities()[pair[1]]


@pytest.mark.parametrize("shared_frame_count", [0, 1])
def test_broken_tracks_are_joined_unless_they_share_a_frame_that_has_no_crop(reid, shared_frame_count):
    boxes = np.loadtxt("door.txt", delimiter=",")
    steps = boxes[:, 0] - 1 - 4 * (boxes[:, 1] - 1)
    second_halves = boxes[steps >= 8 - shared_frame_count] + 100 * np.eye(10)[1]
    np.savetxt("pieces.txt", np.vstack([boxes[steps < 8], second_halves, [1, 999, 9, 9, 2, 2, 1, -1, -1, -1]]))
    shutil.rmtree("crops")
    reid("crop", "pieces.txt", "--video", "door.mp4", "--camera", "door", "-o", "crops", "--crops-per-track", 3)
    reid(*LINK, "--mot-directory", "global")
    identities = read_identities()
    is_joined = [identities["door", str(index)] == identities["door", str(index + 100)] for index in range(1, 9)]
    assert is_joined == [not shared_frame_count] * 8
    output = np.loadtxt("global/door.txt", delimiter=",")
    assert len(np.unique(output[:, :2], axis=0)) == len(np.loadtxt("pieces.txt"))
    assert "only one camera" in reid.error(*LINK, "--one-track-per-camera")


def test_link_never_replaces_an_input_or_an_edit(reid):
    assert "also an input" in reid.error(*LINK[:-1], "crops/crops.csv")
    assert "door.txt" in reid.error(*LINK, "--mot-directory", ".")
    assert ".html" in reid.error(*LINK, "--html", find_crop(("door", "1")))
    assert not Path("links.csv").exists()
    reid(*LINK)
    reid(*LINK)
    Path("links.csv").write_text("edited")
    assert "edited" in reid.error(*LINK)
    Path("crops/door/tracks.txt").unlink()
    assert "tracks.txt" in reid.error(*LINK[:-1], "other.csv", "--mot-directory", "global")


@pytest.mark.parametrize("seed", range(4))
def test_metrics_equal_motmetrics_and_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    true_identities = rng.integers(0, 6, 20)
    identities = np.where(rng.random(20) < 0.6, true_identities, rng.integers(0, 3 + 3 * seed, 20))
    box_counts = rng.integers(1, 9, 20)
    accumulator = motmetrics.MOTAccumulator(auto_id=True)
    for true_identity, identity in zip(true_identities.repeat(box_counts), identities.repeat(box_counts)):
        accumulator.update([true_identity], [identity], [[0]])
    (_, false_positives), (false_negatives, true_positives) = pair_confusion_matrix(true_identities, identities)
    expected = {
        "pairwise_precision": true_positives / (true_positives + false_positives),
        "pairwise_recall": true_positives / (true_positives + false_negatives),
        "pairwise_f1": 2 * true_positives / (2 * true_positives + false_positives + false_negatives),
        "idf1": motmetrics.metrics.create().compute(accumulator, metrics=["idf1"])["idf1"].item(),
    }
    actual = compute_link_metrics(true_identities, identities, box_counts)
    assert actual == pytest.approx({name: 100 * value for name, value in expected.items()})


def test_demo_keeps_an_existing_report(reid):
    Path("demo").mkdir()
    Path("demo/report.html").write_text("notes")
    assert "report.html" in reid.error("demo", "OUTPUT_DIR", "demo")
    assert Path("demo/report.html").read_text() == "notes"
