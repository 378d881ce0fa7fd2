"""Records which images a generator learned from, and rejects a generated set that could leak evaluation images."""

from pathlib import Path

import numpy as np

from reid_toolkit.config import Config, read_settings
from reid_toolkit.data.dataset import Dataset
from reid_toolkit.data.history import compute_image_digests, decode_digests, encode_digests
from reid_toolkit.data.images import generated
from reid_toolkit.data.loading import choose_split
from reid_toolkit.data.splits import Split
from reid_toolkit.errors import require
from reid_toolkit.storage.hdf5 import open_hdf5

ATTRIBUTE = "trained_images"  # of generated.h5


def describe_generator_images(config: Config, target: Dataset, source: Dataset, has_trained: bool) -> dict[str, str]:
    """Returns the attribute of generated.h5 that lists a generator's training images by content.

    Args:
        config: The generator's config. The record beside its MODEL.WEIGHTS, if any, is inherited.
        target: The dataset that the generator imitates.
        source: The dataset that it restyles, or `target`.
        has_trained: Whether this run trained the generator, rather than only sampling from saved weights.
    """
    weights = Path(config.MODEL.WEIGHTS).expanduser()
    parent_directory = weights if weights.is_dir() else weights.parent
    inherited = _read_attributes(parent_directory).get(ATTRIBUTE, "") if config.MODEL.WEIGHTS else ""
    if not has_trained:
        return {ATTRIBUTE: inherited}
    paths = list(target.train.image[~choose_split(config, target).held_out])
    if source is not target:
        paths += list(source.train.image)
    return {ATTRIBUTE: encode_digests(np.union1d(compute_image_digests(paths), decode_digests(inherited)))}


def check_generated_sets(config: Config, dataset: Dataset, split: Split) -> None:
    """Raises UserError if a generator behind `config` saw the validation images of `split`, or own test images."""
    for source in generated.GENERATOR_BY_SOURCE:
        key = source.upper()
        location = Path(config.DATA[key]).expanduser()
        attributes = _read_attributes(location) if config.DATA[key] else {}
        if not attributes:
            continue
        hint = "Generate it again with this run's SEED and DATA keys."
        if not attributes.get(ATTRIBUTE):
            is_same_dataset = dataset.title in (attributes.get("target"), attributes.get("source"))
            require(
                not (is_same_dataset and split.held_out.any()) or _holds_out_same_identities(location, config),
                f"DATA.{key} comes from a generator that was trained on {dataset.title}, and does not record that it "
                f"left out this run's validation identities. {hint}",
            )
            continue
        paths_by_role = {
            "validation": split.select_validation_images(dataset).image,
            "test": dataset.held_out.image,
        }
        for role, paths in paths_by_role.items():
            seen_count = np.isin(compute_image_digests(paths), decode_digests(attributes[ATTRIBUTE])).sum()
            require(
                not seen_count,
                f"DATA.{key} comes from a generator that was trained on {seen_count:,} of this run's {role} images. "
                + hint,
            )


def _read_attributes(location: Path) -> dict[str, str]:
    """Returns the attributes of the generated set at `location`, or {} for a directory of plain images."""
    file = location / generated.FILE_NAME if location.is_dir() else location
    if not file.is_file():
        return {}
    with open_hdf5(file, generated.FORMAT_VERSION) as stored:
        return dict(stored.attrs)


def _holds_out_same_identities(location: Path, config: Config) -> bool:
    """Compares `config` with the config of the run that wrote a set without ATTRIBUTE at `location`."""
    file = (location if location.is_dir() else location.parent) / "config.yaml"
    settings = read_settings(file) if file.is_file() else {}
    if config.DATA.SPLIT_FILE:
        return settings.get("DATA.SPLIT_FILE") == config.DATA.SPLIT_FILE
    has_same_seed = str(settings.get("SEED")) == str(config.SEED)
    return has_same_seed and int(settings.get("DATA.VAL_IDENTITIES", 0)) >= config.DATA.VAL_IDENTITIES
