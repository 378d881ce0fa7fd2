"""generator.safetensors: a GAN generator's tensors, with the settings that rebuild it."""

from pathlib import Path
from typing import Any

from torch import nn

from reid_toolkit.errors import UserError, require
from reid_toolkit.zoo.tensor_file import read_metadata, read_tensors, save_with_metadata
from reid_toolkit.zoo.weights import find_weights

FORMAT_VERSION = 1
FILE_NAME = "generator.safetensors"


def save_generator(directory: Path, generator: nn.Module, settings: dict[str, Any]) -> None:
    """Writes `generator` into `directory`, with the config keys and values in `settings`."""
    save_with_metadata(directory / FILE_NAME, generator, {"format_version": FORMAT_VERSION, "generator": settings})


def read_generator_settings(source: str) -> dict[str, Any]:
    """Returns the config keys and values saved with the generator in `source`: a file, a run directory or a URL."""
    file = find_weights(source, FILE_NAME)
    metadata = read_metadata(file, FORMAT_VERSION)
    require("generator" in metadata, f"{file} is not a generator. Pass a directory that `reid generate` wrote.")
    return metadata["generator"]


def load_generator(generator: nn.Module, source: str) -> None:
    """Loads the tensors in `source`, a file, a run directory or a URL, into `generator`. All must match."""
    try:
        generator.load_state_dict(read_tensors(find_weights(source, FILE_NAME)))
    except RuntimeError:
        raise UserError(f"{source} does not fit this generator. Keep its TASK and INPUT keys unchanged.") from None
