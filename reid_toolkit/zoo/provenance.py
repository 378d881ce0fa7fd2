"""Where a model's weights come from, which data they have seen, and which data may therefore score them."""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from reid_toolkit.config import Config, flatten_config
from reid_toolkit.console import log_message
from reid_toolkit.data.dataset import Dataset
from reid_toolkit.data.history import ImageHistory, compute_image_digests
from reid_toolkit.data.loading import read_dataset
from reid_toolkit.errors import require
from reid_toolkit.modeling.encoder import Architecture, Encoder
from reid_toolkit.zoo.model_card import ModelCard, read_card
from reid_toolkit.zoo.weights import find_weights, load_weights


def build_encoder(config: Config, fine_tuning: bool = False) -> Encoder:
    """Builds the encoder of `config` and loads MODEL.WEIGHTS. Only in `fine_tuning` may those lack the neck."""
    model = config.MODEL
    architecture = Architecture.from_config(config)
    if not model.WEIGHTS:
        pretrained = Path(model.PRETRAINED_FILE).expanduser() if model.PRETRAINED_FILE else model.PRETRAINED
        return Encoder(architecture, pretrained=pretrained)
    encoder = Encoder(architecture, pretrained=False)
    if initialized_names := load_weights(encoder, find_weights(model.WEIGHTS), fine_tuning):
        log_message(f"{model.WEIGHTS} has no {', '.join(initialized_names)}; these are newly initialized.")
    return encoder


def read_initial_card(config: Config) -> ModelCard:
    """Returns the model card of MODEL.WEIGHTS, or an empty one for the architecture of `config`."""
    card = read_card(find_weights(config.MODEL.WEIGHTS)) if config.MODEL.WEIGHTS else None
    return card or ModelCard(Architecture.from_config(config))


def read_dataset_for_model(config: Config, card: ModelCard | None = None) -> Dataset:
    """Reads the dataset of `config` with the image history in `card`, by default that of MODEL.WEIGHTS."""
    if card is None and config.MODEL.WEIGHTS:
        card = read_card(find_weights(config.MODEL.WEIGHTS))
    return read_dataset(config, ImageHistory.decode(card.image_digests if card else {}))


def build_model_card(
    config: Config, dataset: Dataset, encoder: Encoder, label_count: int, generated_terms: list[str]
) -> ModelCard:
    """Describes a training run. The license terms of all that the weights have seen follow them through fine-tuning.

    Args:
        config: The run's config.
        dataset: Its dataset.
        encoder: Its initial encoder, whose pretrained backbone may have license terms.
        label_count: The number of labeled training images.
        generated_terms: The license terms of its generated sets.
    """
    terms_by_title = [("pretrained backbone", encoder.trunk.backbone.terms)]
    terms_by_title += [("generated images", terms) for terms in generated_terms]
    records: list[dict[str, Any]] = [
        {"title": title, "terms": terms, "people_from": ""} for title, terms in terms_by_title if terms
    ]
    records += [
        {"title": part.title, "terms": part.terms, "people_from": part.people_from}
        for part in (*dataset.trained_with, dataset)
    ]
    records[-1] |= {
        "labels": label_count,
        "used_cameras": config.DATA.USE_CAMERAS,
        "assigner": config.ASSIGNER.NAME,
        "seed": config.SEED,
    }
    test_keys = ("DATA.NAME", f"DATA.{config.DATA.NAME}.", "TEST.MIRROR", "TEST.MULTI_QUERY", "TEST.AP_RULE")
    settings = {key: value for key, value in flatten_config(config) if key.startswith(test_keys)}
    if config.PRECISION == "float32":
        settings["PRECISION"] = "float32"
    return ModelCard(Architecture.from_config(config), [*read_initial_card(config).trained_on, *records], settings)


def check_no_test_leak(card: ModelCard, dataset: Dataset) -> None:
    """Raises UserError if the model of `card` was trained on the test set of a benchmark in `dataset`.

    A user's own data needs no check, since its reader leaves such images out of the test set.
    """
    benchmarks = [part for part in (dataset, *dataset.tested_with) if not part.table]
    for record, benchmark in product(card.trained_on, benchmarks):
        is_same_pool = benchmark.people_from and record["people_from"] == benchmark.people_from
        require(
            not is_same_pool or record["title"] == benchmark.title,
            f"These weights were trained on {record['title']}, whose training identities are in the test set of "
            f"{benchmark.title}. Each needs its own model.",
        )
    if not len(dataset.history.trained):
        return
    for benchmark in benchmarks:
        seen_digests = np.intersect1d(compute_image_digests(benchmark.test_paths), dataset.history.trained)
        if len(seen_digests):  # a benchmark may itself repeat an image in its training set
            seen_digests = np.setdiff1d(seen_digests, compute_image_digests(benchmark.train.image))
        require(
            not len(seen_digests),
            f"These weights were trained on {len(seen_digests):,} test images of {benchmark.title}, so it cannot score "
            "them. Use another dataset or other weights.",
        )
