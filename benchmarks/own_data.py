"""Inputs and measurements for the own-data figures in docs/results.md. The datasets are under $REID_DATA."""

import argparse
import csv
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import reid_toolkit as reid
from reid_toolkit.artifacts import pseudo_labels
from reid_toolkit.assigners import Targets, TrainingView
from reid_toolkit.assigners.suggest import suggest_labels
from reid_toolkit.data.hashing import shuffle_by_hash
from reid_toolkit.data.layout import resolve_data_root
from reid_toolkit.data.samples import MODALITIES, UNKNOWN, Samples
from reid_toolkit.data.splits import Split
from reid_toolkit.registry import ASSIGNERS, DATASETS
from reid_toolkit.storage.table import write_table
from reid_toolkit.workflows.run import Run

SUGGESTION_COUNT = 200
ROW_COUNTS = (20_000, 200_000)
IMAGES_PER_IDENTITY = 20


def write_spreadsheet(file: Path, samples_by_split: dict[str, Samples], labeled_identities: np.ndarray) -> None:
    """Writes `file` as Excel does in much of Europe: with a byte-order mark, semicolons and CRLF."""
    with file.open("w", encoding="utf-8-sig", newline="") as opened:
        writer = csv.writer(opened, delimiter=";")
        writer.writerow(["Path", "Identity", "Camera", "Modality", "Split"])
        for split, samples in samples_by_split.items():
            is_labeled = np.isin(samples.identity, labeled_identities)
            identities = np.where(is_labeled, np.char.add("person ", samples.identity), UNKNOWN)
            modalities = np.array(MODALITIES)[samples.modality]
            writer.writerows(zip(samples.image, identities, samples.camera, modalities, [split] * len(samples)))


def write_viper(file: Path) -> None:
    """Writes all 632 identities to the CSV `file`, a third of them labeled."""
    dataset = DATASETS["viper"](resolve_data_root(""))
    primary = dataset.evaluation_splits[0]
    samples = Samples.join([dataset.train, primary.query, *primary.galleries])
    identities = shuffle_by_hash(samples.identities, "named")
    write_spreadsheet(file, {"": samples}, identities[: len(identities) // 3])


def write_market_ir(file: Path) -> None:
    """Writes the training identities, 100 of them labeled, and the first test trial to the CSV `file`."""
    dataset = DATASETS["market_ir"](resolve_data_root(""))
    primary = dataset.evaluation_splits[0]
    labeled_identities = np.append(shuffle_by_hash(dataset.train.identities, "named")[:100], primary.query.identities)
    samples_by_split = {"train": dataset.train, "query": primary.query, "gallery": primary.galleries[0]}
    write_spreadsheet(file, samples_by_split, labeled_identities)


def measure_confidence(run_directory: Path) -> None:
    """Prints how well confidence separates correct from incorrect known-identity pseudo-labels in `run_directory`."""
    rows = [
        row
        for row in Run(str(run_directory)).training_pseudo_labels
        if row["guess"] and not row["guess"].startswith("new_")
    ]
    is_correct = np.array([row["guess"] == row["true_identity"] for row in rows])
    confidence = np.array([float(row["confidence"]) for row in rows])
    quartiles = ", ".join(f"{part.mean():.1%}" for part in np.array_split(is_correct[np.argsort(-confidence)], 4))
    auc = roc_auc_score(is_correct, confidence)
    print(f"{len(rows):,} pseudo-labels, {is_correct.mean():.1%} correct. AUC {auc:.3f}. By quartile: {quartiles}")


def measure_suggestions(run_directory: Path) -> None:
    """Prints the number of correct pseudo-labels on the features of `run_directory`, after more images are labeled."""
    dataset = DATASETS["market1501"](resolve_data_root(""))
    train = dataset.train
    features = reid.load(run_directory).embed(train.image)

    def make_view(is_labeled: np.ndarray) -> TrainingView:
        return TrainingView.of_features(Split(is_labeled, np.zeros_like(is_labeled)).hide_labels(train), features)

    def count_correct(is_labeled: np.ndarray, added_indices: np.ndarray) -> int:
        view = make_view(is_labeled | np.isin(np.arange(len(train)), added_indices))
        labels = ASSIGNERS["anchored"]().assign(view.labeled_only(), view).label.numpy()[view.unlabeled]
        identities = view.samples.identities
        predicted = np.append(identities, UNKNOWN)[labels.clip(max=len(identities))]
        return int((predicted == train.identity[view.unlabeled]).sum())

    run_labels = Split.load(run_directory / "split.json", dataset).labeled
    for title, is_labeled in {"the run's labels": run_labels, "no labels": np.zeros_like(run_labels)}.items():
        suggested = np.array([index for index, _ in suggest_labels(make_view(is_labeled), SUGGESTION_COUNT)])
        candidates = np.flatnonzero(~is_labeled)
        samples = [np.random.default_rng(seed).choice(candidates, SUGGESTION_COUNT, False) for seed in range(3)]
        random_counts = [count_correct(is_labeled, indices) for indices in samples]
        print(f"From {title}: suggested {count_correct(is_labeled, suggested)}, random {random_counts}")


def measure_scaling(parent_directory: Path) -> None:
    """Prints the CPU time to read a half-labeled CSV file and to write its pseudo_labels.csv, in `parent_directory`."""
    for row_count in ROW_COUNTS:
        with tempfile.TemporaryDirectory(dir=parent_directory) as name:
            directory = Path(name).absolute()
            rows = []
            for index in range(row_count):
                (directory / f"{index}.jpg").touch()
                identity = UNKNOWN if index % 2 else str(index // IMAGES_PER_IDENTITY)
                rows.append({"path": f"{index}.jpg", "identity": identity, "camera": str(index % 3)})
            write_table(directory / "crops.csv", rows)

            start_time = time.process_time()
            dataset = DATASETS["custom"](directory / "crops.csv")
            read_seconds = time.process_time() - start_time
            train = dataset.train
            targets = Targets.from_labels(train.classes).set(np.flatnonzero(~train.labeled), label=0)
            start_time = time.process_time()
            guesses = pseudo_labels.format_pseudo_labels(dataset, train, targets)
            arguments = dataset, train, np.arange(len(train)), guesses, targets.confidence.numpy()
            pseudo_labels.write_pseudo_labels(directory / pseudo_labels.FILE_NAME, *arguments)
            write_seconds = time.process_time() - start_time
        print(f"{row_count:,} rows: read and split in {read_seconds:.2f} s, pseudo_labels.csv in {write_seconds:.2f} s")


ACTIONS = {
    "viper": write_viper,
    "market_ir": write_market_ir,
    "confidence": measure_confidence,
    "suggestions": measure_suggestions,
    "scaling": measure_scaling,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.own_data", description=__doc__)
    parser.add_argument("action", choices=ACTIONS)
    parser.add_argument("path", type=Path, help="the CSV file to write, a Market-1501 run, or a temporary directory")
    parsed = parser.parse_args()
    ACTIONS[parsed.action](parsed.path)
