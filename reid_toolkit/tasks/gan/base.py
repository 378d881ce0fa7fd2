"""What the GAN tasks share: sample grids, quality metrics and the generated set."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from reid_toolkit import distributed
from reid_toolkit.config import Config, flatten_config
from reid_toolkit.console import log_message, track_progress
from reid_toolkit.data.generator_history import describe_generator_images
from reid_toolkit.data.images import generated
from reid_toolkit.data.loading import choose_split, read_dataset
from reid_toolkit.deploy.model import Model, load
from reid_toolkit.engine.runtime import RandomStream, Runtime
from reid_toolkit.engine.task import Metrics, Task
from reid_toolkit.errors import require
from reid_toolkit.evaluation.frechet import compute_frechet_distance, compute_variance_ratio
from reid_toolkit.evaluation.results import save_results
from reid_toolkit.modeling.encoder import Architecture, Encoder
from reid_toolkit.storage.files import write_atomically
from reid_toolkit.tasks.gan.images import UnlabeledImages, convert_to_bytes
from reid_toolkit.zoo.generator import load_generator, save_generator
from reid_toolkit.zoo.model_card import ModelCard

GENERATION_BATCH_SIZE = 64
MIN_VARIANCE_RATIO = 0.1  # below it, the generator has collapsed
SAVED_KEY_PREFIXES = ("TASK.", "INPUT.", "DATA.", "AUGMENT.", "MODEL.PRETRAINED", "GENERATE.QUALITY")
LOCAL_PATH_KEYS = ("DATA.ROOT", "MODEL.PRETRAINED_FILE")


class GANTask(Task):
    """Trains `generator` on the dataset of `config`, or on `max_real_count` of its images if that is not 0."""

    generator: nn.Module

    def __init__(self, config: Config, runtime: Runtime, max_real_count: int = 0) -> None:
        super().__init__()
        self.config = config
        self.runtime = runtime
        self.batch_size = config.SAMPLER.BATCH_SIZE
        require(self.batch_size, f"SAMPLER.BATCH_SIZE must be 1 or more for TASK.NAME {config.TASK.NAME}, got 0.")
        self.dataset = read_dataset(config)
        self.source_dataset = self.dataset
        held_out = choose_split(config, self.dataset).held_out
        self.real = UnlabeledImages(config, self.dataset, runtime.device, held_out, max_real_count)
        self.steps_per_epoch = config.SOLVER.STEPS_PER_EPOCH or math.ceil(len(self.real) / self.batch_size)
        self.quality_encoder = _load_quality_encoder(config, runtime.device)
        self.real_features = self.embed_for_quality(self.real)
        self.baselines: Metrics = {}  # Fréchet distances to compare the generator's with

    def generate(self, start: int, image_count: int) -> Tensor:
        """Returns images `start` to `start + image_count` of the generated set, as [N, 3, H, W] in [-1, 1]."""
        raise NotImplementedError

    def make_sample_grid(self) -> Tensor:
        """Returns example outputs, as [rows, columns, 3, H, W]."""
        raise NotImplementedError

    def finish_setup(self) -> None:
        """Moves the networks to the device and loads MODEL.WEIGHTS. A subclass calls it once it has built them."""
        self.runtime.move_to_device(self)
        self.baselines["untrained generator"] = self.measure_quality()["frechet"]
        if self.config.MODEL.WEIGHTS:
            load_generator(self.generator, self.config.MODEL.WEIGHTS)

    def end_epoch(self, epoch: int) -> Metrics:
        return distributed.run_on_main(self.measure_quality)

    @torch.no_grad()
    def show(self, directory: Path, epoch: int) -> None:
        self.runtime.seed(RandomStream.GENERATION)
        self.eval()
        [pixels] = convert_to_bytes(self.make_sample_grid().permute(2, 0, 3, 1, 4).flatten(3).flatten(1, 2)[None])
        self.train()
        with write_atomically(directory / "samples" / f"epoch_{epoch + 1:03d}.png") as temporary_path:
            Image.fromarray(pixels).save(temporary_path, "PNG")

    def measure_quality(self) -> Metrics:
        """Returns the Fréchet distance and the variance ratio of generated to real features."""
        batches = self.generate_batches(len(self.real_features))
        features = np.vstack([self.quality_encoder.embed(batch) for batch in batches])
        return {
            "frechet": compute_frechet_distance(features, self.real_features),
            "variety": compute_variance_ratio(features, self.real_features),
        }

    def embed_for_quality(self, images: UnlabeledImages) -> np.ndarray:
        """Returns the quality encoder's features of up to GENERATE.QUALITY_IMAGES of `images`."""
        return self.quality_encoder.embed(convert_to_bytes(images.read_first(self.config.GENERATE.QUALITY_IMAGES)))

    @torch.no_grad()
    def generate_batches(self, image_count: int) -> Iterator[np.ndarray]:
        """Yields `image_count` images in uint8 batches. A smaller set is a prefix of a larger one."""
        self.eval()
        for start in track_progress(range(0, image_count, GENERATION_BATCH_SIZE), "Generating"):
            self.runtime.seed(RandomStream.GENERATION, start)
            yield convert_to_bytes(self.generate(start, GENERATION_BATCH_SIZE))[: image_count - start]
        self.train()

    def finish(self, directory: Path, training: dict[str, Any]) -> None:
        if not distributed.is_main_process():
            return
        config = self.config
        settings = {
            key: value
            for key, value in flatten_config(config)
            if key.startswith(SAVED_KEY_PREFIXES) and key not in LOCAL_PATH_KEYS
        }
        save_generator(directory, self.generator, settings)
        provenance = {
            "kind": generated.D_IMAGES if self.source_dataset is self.dataset else generated.C_IMAGES,
            "generator": config.TASK.NAME,
            "source": self.source_dataset.title,
            "target": self.dataset.title,
            "seed": config.SEED,
            "terms": " ".join(dict.fromkeys([self.dataset.terms, self.source_dataset.terms])),
        }
        file = directory / generated.FILE_NAME
        image_count = config.GENERATE.COUNT
        history = describe_generator_images(config, self.dataset, self.source_dataset, has_trained=bool(training))
        batches = self.generate_batches(image_count)
        generated.write_set(file, batches, image_count, config.INPUT.SIZE, **provenance, **history)
        log_message(f"Wrote {image_count:,} images to {file}.")
        self._report_quality(directory, provenance | {"training": training})

    def _report_quality(self, directory: Path, provenance: dict[str, Any]) -> None:
        quality = self.measure_quality()
        encoder_name = self.config.GENERATE.QUALITY_ENCODER
        has_collapsed = quality["variety"] < MIN_VARIANCE_RATIO
        details = {"encoder": encoder_name, "images": len(self.real_features), "collapsed": has_collapsed}
        save_results(directory, {"quality": quality | details, "frechet_of": self.baselines, **provenance})
        baselines = ", ".join(f"{name} {distance:.3f}" for name, distance in self.baselines.items())
        log_message(
            f"Fréchet distance to {self.dataset.title}, in {encoder_name}: {quality['frechet']:.3f} ({baselines})."
        )
        if has_collapsed:
            log_message(f"The generator has collapsed: its images vary {quality['variety']:.0%} as much as real ones.")


def _load_quality_encoder(config: Config, device: torch.device) -> Model:
    name = config.GENERATE.QUALITY_ENCODER
    if Path(name).exists():
        return load(name, str(device))
    architecture = Architecture(name, (128, 64), neck="none")
    return Model(Encoder(architecture, config.MODEL.PRETRAINED), ModelCard(architecture), str(device))
