"""Reads tensors from safetensors files and PyTorch checkpoints, and writes safetensors files with JSON metadata."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from reid_toolkit.errors import UserError, require
from reid_toolkit.storage.download import identify_placeholder
from reid_toolkit.storage.files import check_version, write_atomically
from reid_toolkit.zoo.packing import pack_tensors, unpack_tensors
from reid_toolkit.zoo.torch_checkpoint import is_torch_checkpoint, read_torch_checkpoint

METADATA_KEY = "reid_toolkit"
HEADER_BYTES = 32


def save_with_metadata(file: Path, network: nn.Module, metadata: dict[str, Any], bits: int = 32) -> None:
    """Writes the state_dict of `network` and `metadata` to the safetensors `file`, with `bits` per weight."""
    # Copies, because safetensors rejects tensors that share memory, such as tied weights.
    tensors = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in network.state_dict().items()}
    content = save(pack_tensors(tensors, bits), {METADATA_KEY: json.dumps(metadata)})
    with write_atomically(file) as temporary_path:
        temporary_path.write_bytes(content)


def read_metadata(file: Path, version: int) -> dict[str, Any]:
    """Returns the metadata in `file`, whose format must be at most `version`, or {} if another program wrote it."""
    if not _is_safetensors(file):
        return {}
    try:
        with safe_open(file, "pt") as reader:
            metadata = json.loads((reader.metadata() or {}).get(METADATA_KEY, "{}"))
    except (SafetensorError, ValueError) as error:
        raise _make_damaged_file_error(file, error) from None
    require(isinstance(metadata, dict), f"{file} has invalid metadata: expected a JSON object.")
    if metadata:
        check_version(file, metadata.get("format_version"), version)
    return metadata


def read_tensors(file: Path) -> dict[str, Tensor]:
    """Returns the tensors, by name, in a safetensors `file` or a PyTorch checkpoint. No code in the file runs."""
    if not _is_safetensors(file):
        return read_torch_checkpoint(file)
    try:
        return unpack_tensors(load_file(file))
    except (SafetensorError, RuntimeError) as error:
        raise _make_damaged_file_error(file, error) from None


def _is_safetensors(file: Path) -> bool:
    """Decides by content, since files get renamed. Raises UserError if `file` is not a PyTorch checkpoint either."""
    with file.open("rb") as stream:
        header = stream.read(HEADER_BYTES)
    if is_torch_checkpoint(header):
        return False
    if header[7:9] == b"\0{":  # a 64-bit length, and then JSON
        return True
    if placeholder := identify_placeholder(file):
        raise UserError(f"{file} is {placeholder}, not a weights file. Download the weights again.")
    require(
        file.suffix.lower() != ".onnx",
        f"{file} is an ONNX export, which only test, embed, search, link and benchmark take. Pass its source weights.",
    )
    raise UserError(f"{file} is neither a safetensors file nor a checkpoint that torch.save wrote.")


def _make_damaged_file_error(file: Path, error: Exception) -> UserError:
    return UserError(f"{file} is truncated or damaged: {error}. Download or copy it again.")
