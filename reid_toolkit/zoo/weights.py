"""Finds, saves, loads and fingerprints model.safetensors: an encoder's tensors with its model card."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

from reid_toolkit.errors import require
from reid_toolkit.modeling.encoder import Encoder
from reid_toolkit.storage.download import download_file, is_remote
from reid_toolkit.zoo import index
from reid_toolkit.zoo.model_card import FORMAT_VERSION, ModelCard, read_card
from reid_toolkit.zoo.state_dict import load_tensors
from reid_toolkit.zoo.tensor_file import read_tensors, save_with_metadata

FILE_NAME = "model.safetensors"


def find_weights(source: str | Path, name: str = FILE_NAME) -> Path:
    """Returns the local file for `source`: a file, a run directory that contains `name`, a URL or a zoo name."""
    if is_remote(str(source)):
        return download_file(str(source))
    path = Path(source).expanduser()
    if not path.exists():
        entries = index.load_entries()
        require(
            str(source) in entries,
            f"There is no weights file or run directory {source}, and the zoo has only: {', '.join(entries)}.",
        )
        return entries[str(source)].fetch_file()
    require(
        path.name != "data.pkl" and not (path / "data.pkl").is_file(),
        f"{path} comes from an unzipped checkpoint. Pass the file as downloaded.",
    )
    require(
        path.name != "checkpoint.pt" or not path.with_name("metrics.jsonl").exists(),
        f"{path} is a run's training state, which only --resume reads. Pass the finished run's directory.",
    )
    if not path.is_dir():
        require(path.is_file(), f"There is no weights file {path}.")
        return path
    file = path / name
    require(
        file.is_file(), f"There is no weights file {file}. If its training was interrupted, finish it with --resume."
    )
    return file


def save_weights(file: Path, encoder: Encoder, card: ModelCard, bits: int = 32) -> None:
    """Writes `encoder` and its `card` to `file`, with 8, 16 or 32 `bits` per weight."""
    save_with_metadata(file, encoder, {"format_version": FORMAT_VERSION, **asdict(card)}, bits)


def load_weights(encoder: Encoder, file: Path, fine_tuning: bool = False) -> list[str]:
    """Loads `file` into `encoder`. A missing, mismatched or unused tensor on the embedding path raises UserError.

    With `fine_tuning`, the pooling layer and the neck may differ from the file's. Returns the names of the tensors
    that therefore keep their initial values.
    """
    read_card(file)  # rejects a generator's file and a newer format, whose tensors would merely seem not to fit
    return load_tensors(encoder, read_tensors(file), file, fine_tuning)


def compute_fingerprint(encoder: Encoder, mirror: bool) -> str:
    """Hashes `encoder` and `mirror`, its test-time horizontal flip. Equal hashes mean comparable features."""
    digest = hashlib.sha256(json.dumps([asdict(encoder.architecture), mirror], sort_keys=True).encode())
    for _, tensor in sorted(encoder.state_dict().items()):
        if tensor.is_floating_point():
            digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()[:16]
