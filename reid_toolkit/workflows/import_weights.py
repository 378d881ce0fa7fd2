"""Converts another toolkit's checkpoint to a weights file."""

from pathlib import Path
from urllib.parse import unquote, urlsplit

from reid_toolkit.errors import require
from reid_toolkit.storage.download import is_remote
from reid_toolkit.storage.outputs import check_output
from reid_toolkit.zoo.importers import ImportOptions, import_checkpoint
from reid_toolkit.zoo.model_card import ModelCard
from reid_toolkit.zoo.weights import find_weights, save_weights


def import_weights(source: str, output: Path | None, terms: str, options: ImportOptions) -> tuple[Path, ModelCard]:
    """Converts the checkpoint at the path or URL `source`, and returns the new file and its model card.

    Args:
        source: The checkpoint's path or URL.
        output: The file to create. None selects the checkpoint's name, as .safetensors, in the working directory.
        terms: The license terms of the checkpoint's training data.
        options: The settings that the checkpoint does not record.
    """
    file = find_weights(source)
    name = Path(unquote(urlsplit(source).path)).name if is_remote(source) else file.name
    if output is None:
        output = Path(f"{name.partition('.')[0] or 'imported'}.safetensors")
    require(not output.exists(), f"{output} already exists. Choose another name with -o.")
    check_output(output)
    encoder, card = import_checkpoint(file, name, terms, options)
    save_weights(output, encoder, card)
    return output, card
