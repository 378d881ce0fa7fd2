"""The metadata in model.safetensors: what is needed to rebuild, test and credit its encoder."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from reid_toolkit.errors import UserError, require
from reid_toolkit.modeling.encoder import Architecture
from reid_toolkit.zoo.tensor_file import read_metadata

FORMAT_VERSION = 1


@dataclass(frozen=True)
class ModelCard:
    """The metadata of a weights file.

    Attributes:
        architecture: The encoder's layers and preprocessing.
        trained_on: One record for each training dataset, oldest first, with its `title`, license `terms` and `labels`.
        settings: The config keys and values that reproduce the model's test.
        image_digests: The base64 content digests of the `trained` and of the `tested` images. Older files have none.
    """

    architecture: Architecture
    trained_on: list[dict[str, Any]] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    image_digests: dict[str, str] = field(default_factory=dict, repr=False)

    @property
    def terms(self) -> list[str]:
        """The distinct license terms of the training data, oldest first."""
        return list(dict.fromkeys(record["terms"] for record in self.trained_on))


def read_card(file: Path) -> ModelCard | None:
    """Returns the model card in the weights `file`, or None if this toolkit did not write the file."""
    metadata = read_metadata(file, FORMAT_VERSION)
    if not metadata:
        return None
    require("architecture" in metadata, f"{file} is not a re-identification model.")
    try:
        architecture = metadata["architecture"] | {"size": tuple(metadata["architecture"]["size"])}
        return ModelCard(
            Architecture(**architecture),
            list(metadata["trained_on"]),
            dict(metadata["settings"]),
            dict(metadata.get("image_digests", {})),
        )
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"{file} has an invalid model card ({error!r}). Download or copy it again.") from None
