"""The inputs that this toolkit and its peers are both given."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

FEATURE_DIM = 512
LATENT_DIM = 64
BATCH_SIZE = 64
CAMERA_COUNT = 4
MAX_IDENTITY = 1501  # torchreid rejects higher numbers, so they wrap around


@dataclass(frozen=True)
class LabeledFeatures:
    """L2-normalized `features` [N, FEATURE_DIM], with each image's identity and camera."""

    features: np.ndarray
    ids: np.ndarray
    cameras: np.ndarray

    def __getitem__(self, indices: slice) -> "LabeledFeatures":
        return LabeledFeatures(self.features[indices], self.ids[indices], self.cameras[indices])


def make_features(image_count: int) -> LabeledFeatures:
    """Features like a trained model's: about 20 images an identity, similar identities, camera bias, hard images."""
    rng = np.random.default_rng(image_count)
    identity_count = max(2, image_count // 20)
    ids = rng.integers(identity_count, size=image_count)
    cameras = rng.integers(1, 7, image_count)
    shared_appearances = rng.normal(size=(identity_count // 10 + 1, LATENT_DIM))[np.arange(identity_count) // 10]
    appearances = 0.7 * shared_appearances + rng.normal(size=(identity_count, LATENT_DIM))
    camera_biases = 0.3 * rng.normal(size=(7, LATENT_DIM))
    projection = rng.normal(size=(LATENT_DIM, FEATURE_DIM)).astype(np.float32) / LATENT_DIM**0.5
    features = np.empty((image_count, FEATURE_DIM), np.float32)
    for start in range(0, image_count, 2048):
        block = slice(start, start + 2048)
        block_size = len(ids[block])
        noise = rng.lognormal(0.08, 0.3, (block_size, 1)) * rng.normal(size=(block_size, LATENT_DIM))
        latents = (appearances[ids[block]] + camera_biases[cameras[block]] + noise).astype(np.float32)
        outputs = latents @ projection + 0.5 * rng.standard_normal((block_size, FEATURE_DIM), np.float32)
        features[block] = outputs / np.linalg.norm(outputs, axis=1, keepdims=True)
    return LabeledFeatures(features, ids, cameras)


def write_crops(directory: Path, image_count: int) -> Path:
    """Returns the root of a dataset in Market-1501's layout, with `image_count` synthetic training crops."""
    from reid_toolkit.data.images.pedestrians import Camera, Person, render_tracklet

    root = directory / f"crops{image_count}" / "market1501" / "Market-1501-v15.09.15"
    if root.exists():
        return root
    rng = np.random.default_rng(0)
    cameras = [Camera.sample(rng, False) for _ in range(CAMERA_COUNT)]
    identity_counts = {"bounding_box_train": image_count // CAMERA_COUNT, "query": 1, "bounding_box_test": 1}
    for split, identity_count in identity_counts.items():
        (root / split).mkdir(parents=True)
        for index in range(identity_count):
            person = Person.sample(rng)
            for camera_number, camera in enumerate(cameras, 1):
                name = f"{index % MAX_IDENTITY + 1:04d}_c{camera_number}s1_{index:06d}_00.jpg"
                render_tracklet(person, camera, rng)[0].save(root / split / name)
    return root


def list_crop_files(directory: Path, image_count: int) -> list[str]:
    """Returns the paths of `image_count` synthetic crops under `directory`."""
    return sorted(map(str, (write_crops(directory, image_count) / "bounding_box_train").iterdir()))


def write_resnet50_weights(directory: Path) -> Path:
    """Returns a file under `directory` with torchreid's default network, with seeded random weights."""
    import torch

    from reid_toolkit.modeling.encoder import Architecture, Encoder
    from reid_toolkit.zoo.weights import ModelCard, save_weights

    file = directory / "resnet50.safetensors"
    if not file.exists():
        torch.manual_seed(0)
        encoder = Encoder(Architecture("resnet50", neck="none", backbone_options={"last_stride": 2}))
        for name, weight in encoder.named_parameters():
            if name.endswith("bn3.weight"):  # timm initializes these to zero, which would disable every block
                weight.data.fill_(0.5)
        save_weights(file, encoder, ModelCard(encoder.architecture))
    return file
