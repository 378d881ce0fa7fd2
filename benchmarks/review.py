"""Measures question selection with answers simulated from a benchmark's hidden labels, and the page's latency.

python -m benchmarks.review answers RUN [DIRECTORY]   # pairwise F1; writes the selected answers to DIRECTORY
python -m benchmarks.review fit RUN...                # the prior weights of the probability model
python -m benchmarks.review latency [IMAGE_COUNT]
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.cluster import pair_confusion_matrix

from reid_toolkit.artifacts import training_features
from reid_toolkit.artifacts.training_features import TrainingFeatures
from reid_toolkit.assigners.suggest import predict_node_labels
from reid_toolkit.config import load_config
from reid_toolkit.console import print_table
from reid_toolkit.data.constraints import DIFFERENT, SAME, write_constraints
from reid_toolkit.data.loading import read_dataset
from reid_toolkit.data.samples import Samples
from reid_toolkit.data.view import TrainingView
from reid_toolkit.neighbors.knn import find_nearest_neighbors
from reid_toolkit.questions.edits import divide_cluster, make_answer_edit
from reid_toolkit.questions.evidence import PRIOR_WEIGHTS, fit_weights
from reid_toolkit.questions.partition import Partition
from reid_toolkit.questions.selection import QuestionSelector
from reid_toolkit.registry import ASSIGNERS
from reid_toolkit.storage.table import write_table
from reid_toolkit.workflows.review import load_review_input

ANSWER_COUNTS = (250, 500, 1000)
ERROR_RATES = (0.0, 0.05)
NEIGHBOR_COUNT = 20
FIT_ANSWER_COUNT = 700


@dataclass
class SimulatedUser:
    """Compares the true `identities` [M] of two nodes, and answers wrongly with probability `error_rate`."""

    identities: np.ndarray
    error_rate: float
    rng: np.random.Generator

    def compare_nodes(self, first: int, second: int) -> str:
        """Returns SAME or DIFFERENT."""
        is_same = self.identities[first] == self.identities[second]
        return SAME if is_same != (self.rng.random() < self.error_rate) else DIFFERENT


def answer_selected_questions(partition: Partition, user: SimulatedUser) -> Iterator[tuple[np.ndarray, bool]]:
    """Answers questions as the page asks them, and yields the evidence and the answer after applying each."""
    selector = QuestionSelector(partition)
    evidence = []
    answers = []
    while question := selector.select_question():
        relation = user.compare_nodes(*question.key)
        partition.apply(make_answer_edit(partition, question.first, question.second, relation))
        evidence.append(question.evidence)
        answers.append(relation == SAME)
        selector.weights = fit_weights(np.array(evidence), np.array(answers))
        yield evidence[-1], answers[-1]


def answer_random_pairs(partition: Partition, user: SimulatedUser) -> Iterator[None]:
    """Compares a random node with a random near neighbor. An answer merges or splits clusters, as on the page."""
    neighbors = find_nearest_neighbors(torch.from_numpy(partition.features), NEIGHBOR_COUNT + 1).indices[:, 0]
    for first in user.rng.permutation(len(neighbors)).tolist():
        second = int(user.rng.choice(neighbors[first, 1:]))
        relation = user.compare_nodes(first, second)
        groups = [partition.members[cluster] for cluster in partition.clusters[[first, second]]]
        if relation == DIFFERENT and partition.clusters[first] == partition.clusters[second]:
            constraints = partition.get_constraints().map_to_groups(partition.images.tracklets)
            components = constraints.find_components(len(neighbors))
            components[second] = len(neighbors) if components[first] == components[second] else components[second]
            groups = divide_cluster(partition, first, second, components)
        groups = [np.append(node, group[group != node]) for node, group in zip((first, second), groups)]
        partition.apply(make_answer_edit(partition, *groups, relation))
        yield


def compute_pairwise_f1(identities: np.ndarray, labels: np.ndarray) -> float:
    """Returns the pairwise F1 of `labels` [M] in percent. A label of -1 pairs with nothing."""
    labels = np.where(labels < 0, -1 - np.arange(len(labels)), labels)
    (_, false_positives), (false_negatives, true_positives) = pair_confusion_matrix(identities, labels)
    return 200 * true_positives / (2 * true_positives + false_positives + false_negatives)


def read_hidden_identities(run_directory: Path, partition: Partition) -> np.ndarray:
    """Returns the true identity [M] of each node of `partition`."""
    dataset = read_dataset(load_config(run_directory / "config.yaml"))
    identity_by_name = dict(zip(dataset.image_names, dataset.train.identity))
    return np.array([identity_by_name[name] for name in partition.images.names[partition.representative_images]])


def measure_answers(run: str, output_directory: str = "") -> None:
    """Prints the F1 of the pseudo-labels of `run`, which saw no labels, after selected and after random questions."""
    run_directory = Path(run)
    initial = load_review_input(run_directory).partition
    identities = read_hidden_identities(run_directory, initial)
    assigner = ASSIGNERS.build("anchored", load_config(run_directory / "config.yaml").ASSIGNER)
    samples = Samples.of(initial.images.paths, camera=initial.images.cameras)[initial.representative_images]

    def score_partition(partition: Partition) -> list[str]:
        constraints = partition.get_constraints().map_to_groups(partition.images.tracklets)
        view = TrainingView.of_features(samples, partition.features, constraints)
        labelings = partition.clusters, predict_node_labels(view, assigner).labels
        return [f"{compute_pairwise_f1(identities, labels):.1f}" for labels in labelings]

    rows = [["none", "0", "0%", *score_partition(initial)]]
    strategies: dict[str, Callable] = {"selected": answer_selected_questions, "random": answer_random_pairs}
    for error_rate in ERROR_RATES:
        for name, answer_questions in strategies.items():
            partition = load_review_input(run_directory).partition
            user = SimulatedUser(identities, error_rate, np.random.default_rng(0))
            answers = islice(answer_questions(partition, user), max(ANSWER_COUNTS))
            reported_counts = ANSWER_COUNTS if name == "selected" and not error_rate else ANSWER_COUNTS[-1:]
            for answer_count, _ in enumerate(answers, 1):
                if answer_count not in reported_counts:
                    continue
                rows.append([name, f"{answer_count:,}", f"{error_rate:.0%}", *score_partition(partition)])
                if output_directory and name == "selected":
                    file = Path(output_directory) / f"{answer_count}{'_noisy' if error_rate else ''}.csv"
                    write_constraints(file, partition.get_constraints(), partition.images.paths)
    for label_count in ANSWER_COUNTS:
        is_labeled = np.random.default_rng(0).permutation(len(identities)) < label_count
        labeled_samples = samples.replace(identity=np.where(is_labeled, identities, ""))
        labels = predict_node_labels(TrainingView.of_features(labeled_samples, initial.features), assigner).labels
        rows.append(["named images", f"{label_count:,}", "0%", "", f"{compute_pairwise_f1(identities, labels):.1f}"])
    print_table("Pairwise F1 after simulated answers", ["questions", "answers", "wrong", "page", "assigner"], rows)


def fit_prior(*runs: str) -> None:
    """Prints the weights that best predict the answers to the first questions about each of `runs`."""
    examples = []
    for run_directory in map(Path, runs):
        partition = load_review_input(run_directory).partition
        user = SimulatedUser(read_hidden_identities(run_directory, partition), 0, np.random.default_rng(0))
        examples += islice(answer_selected_questions(partition, user), FIT_ANSWER_COUNT)
    evidence, answers = zip(*examples)
    model = LogisticRegression(alpha=0.5, fit_intercept=False, max_iter=1000).fit(np.array(evidence), answers)
    print(model.coef_.reshape(PRIOR_WEIGHTS.shape).round(1))


def write_synthetic_run(directory: Path, image_count: int) -> None:
    """Writes the files that a review reads, with 20 images per identity and 5% of the images unassigned."""
    rng = np.random.default_rng(0)
    identities = rng.integers(image_count // 20, size=image_count)
    features = rng.standard_normal((image_count // 20, training_features.MAX_FEATURE_DIM), np.float32)[identities]
    features += rng.standard_normal(features.shape, np.float32)
    cameras = rng.integers(1, 7, image_count)
    paths = np.array([f"{directory}/crops/{index:07d}.jpg" for index in range(image_count)], dtype=object)
    (directory / "crops").mkdir()
    Image.new("RGB", (64, 128)).save(paths[0])
    columns = cameras, np.arange(image_count), np.full(image_count, -1), features.astype(np.float16)
    TrainingFeatures(paths, paths, *columns).save(directory / training_features.FILE_NAME)
    guesses = np.where(identities % 10 == 0, identities + 1, identities).astype(str)
    guesses[rng.random(image_count) < 0.05] = ""
    rows = [
        {"path": path, "identity": "", "camera": str(camera), "guess": guess, "confidence": "0.500", "accepted": ""}
        for path, camera, guess in zip(paths, cameras, guesses.tolist())
    ]
    write_table(directory / "pseudo_labels.csv", rows)
    (directory / "config.yaml").write_text("DATA: {NAME: custom}")


def measure_latency(image_count: str = "200000") -> None:
    """Prints the time from starting `reid review` to its first question, and the time of each response."""
    with tempfile.TemporaryDirectory() as directory:
        write_synthetic_run(Path(directory), int(image_count))
        start_time = time.perf_counter()
        command = [sys.executable, "-m", "reid_toolkit", "review", directory, "--no-browser"]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        try:
            url = process.stdout.readline().split()[-1]
            milliseconds: dict[str, list[float]] = {}

            def send_request(name: str, path: str, action: dict | None = None) -> dict:
                request_time = time.perf_counter()
                body = action and json.dumps(action).encode()
                with urlopen(Request(f"{url}api/{path}", body, {"Origin": url.rsplit("/", 2)[0]})) as response:
                    result = json.load(response)
                assert "error" not in result, result
                milliseconds.setdefault(name, []).append(1000 * (time.perf_counter() - request_time))
                return result

            def perform_action(action_type: str, **arguments: object) -> None:
                action = {"type": action_type, "revision": state["revision"], **arguments}
                state.update(send_request(action_type, "actions", action)["state"])

            state = send_request("state", "state")
            print(f"The first question arrived after {time.perf_counter() - start_time:.1f} s.")
            for _ in range(20):
                perform_action("answer", question=state["question"]["key"], relation=DIFFERENT)
                first, second = send_request("list", "identities?limit=12")["identities"][:2]
                image = first["crops"][0]["image"]
                send_request("crop", f"crops/{image}")
                perform_action("merge", identities=[first["id"], second["id"]])
                perform_action("undo")
                perform_action("remove", images=[image])
                perform_action("accept", identities=[second["id"]])
                time.sleep(0.2)
        finally:
            os.kill(process.pid, signal.SIGINT)
            process.wait()
    rows = [[name, f"{np.median(values):.0f}", f"{max(values):.0f}"] for name, values in milliseconds.items()]
    print_table(f"Response times with {int(image_count):,} images, in ms", ["request", "median", "maximum"], rows)


if __name__ == "__main__":
    commands: dict[str, Callable] = {"answers": measure_answers, "fit": fit_prior, "latency": measure_latency}
    commands[sys.argv[1]](*sys.argv[2:])
