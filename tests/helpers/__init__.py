import json
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file

TESTS = Path(__file__).resolve().parents[1]
PROJECT = TESTS.parent
TINY = TESTS / "tiny.yaml"
INFRARED = ["DATA.synthetic.infrared", "True", "DATA.LABELED_BY", "modality", "DATA.LABELED_RATIO", "1"]


def load_run_weights(directory):
    return load_file(Path(directory) / "model.safetensors")


def have_same_weights(first_directory, second_directory):
    first = load_run_weights(first_directory)
    second = load_run_weights(second_directory)
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def load_run_results(directory):
    return json.loads((Path(directory) / "results.json").read_text())


def load_run_metrics(directory):
    return [json.loads(line) for line in (Path(directory) / "metrics.jsonl").read_text().splitlines()]


def make_identity_features(identity_count, images_per_identity, feature_dim=32, noise=0.5, seed=0):
    """Returns unit features [N, feature_dim], scattered around one direction per identity, and their identities [N]."""
    rng = np.random.default_rng(seed)
    ids = rng.permutation(np.repeat(np.arange(identity_count), images_per_identity))
    features = rng.normal(size=(identity_count, feature_dim))[ids] + noise * rng.normal(size=(len(ids), feature_dim))
    return (features / np.linalg.norm(features, axis=1, keepdims=True)).astype(np.float32), ids


def make_image(seed=0, size=(16, 32)):
    """Returns a random image that is smooth enough to survive JPEG compression."""
    coarse = np.random.default_rng(seed).integers(0, 256, (4, 2, 3), np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BILINEAR)


def save_image(path, seed=0):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    make_image(seed).save(path, "PNG")
    return Path(path)


def make_small_market(root, identities=(3, 122, 769, 800), cameras=(1, 2)):
    for identity in identities:
        for camera in cameras:
            for frame in range(2):
                name = f"_c{camera}s1_00000{frame}_00.jpg"
                save_image(root / "bounding_box_train" / f"{identity:04d}{name}", [identity, camera, frame])
                split = "bounding_box_test" if frame else "query"
                save_image(root / split / f"{identity + 1:04d}{name}", [identity + 1, camera, frame])
    return root
