"""Reads the state_dict in a file that `torch.save` wrote, in the zip format or in the format before PyTorch 1.6.

`torch.load(weights_only=True)` rejects the older format, and any checkpoint that keeps an object such as its training
arguments beside the tensors. This reader skips such objects, and checks each declared size against the file.
"""

import math
import mmap
import zipfile
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from reid_toolkit.errors import UserError, require
from reid_toolkit.zoo.pickle_parser import Call, Global, PersistentId, parse_pickle

LEGACY_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
MAX_DIMENSION_COUNT = 8
MAX_COMPRESSION_RATIO = 10  # torch.save does not compress, and weights barely shrink when a user zips them again
STATE_DICT_KEYS = ("model", "state_dict")
STORAGE_DTYPES = {
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "DoubleStorage": torch.float64,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ShortStorage": torch.int16,
    "CharStorage": torch.int8,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}

type StorageReader = Callable[[str], bytes]  # from a storage's key to its content


class _Storage(NamedTuple):
    key: str
    dtype: torch.dtype
    offset: int  # in elements. In early releases of PyTorch, a storage could be a view of another


def is_torch_checkpoint(header: bytes) -> bool:
    """Returns whether `header`, the first 32 bytes of a file, starts either of `torch.save`'s formats."""
    return header.startswith(b"PK\x03\x04") or LEGACY_MAGIC_NUMBER.to_bytes(10, "little") in header


def read_torch_checkpoint(file: Path) -> dict[str, Tensor]:
    """Returns the tensors, by name, at the top level of the checkpoint `file` or under `model` or `state_dict`."""
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        try:
            if content[:2] == b"PK":
                root, read_storage = _open_zip_format(zipfile.ZipFile(stream), len(content))
            else:
                root, read_storage = _open_legacy_format(content)
            tensors = _build_state_dict(root, read_storage)
        except (ValueError, EOFError, OSError, RuntimeError, OverflowError, zipfile.BadZipFile, zlib.error) as error:
            raise UserError(f"{file} is truncated or damaged: {str(error)[:200]}. Download or copy it again.") from None
    require(
        tensors,
        f"{file} contains no state_dict at its top level or under {' or '.join(STATE_DICT_KEYS)}. A pickled network or "
        "a TorchScript archive is not loaded, since that would run its code: save network.state_dict() instead.",
    )
    return tensors


def _open_zip_format(archive: zipfile.ZipFile, file_size: int) -> tuple[Any, StorageReader]:
    """The archive has one directory, with the pickle in data.pkl and each storage in data/KEY."""
    members = {member.filename.partition("/")[2]: member for member in archive.infolist()}
    require(
        sum(member.file_size for member in members.values()) <= MAX_COMPRESSION_RATIO * file_size,
        f"its contents exceed the limit of {MAX_COMPRESSION_RATIO} times its size",
    )

    def read_member(name: str) -> bytes:
        require(name in members, f"the zip archive has no {name!r}")
        member = members[name]
        require(
            member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) and member.compress_size <= file_size,
            f"the header of {name!r} is invalid",
        )
        with archive.open(member) as stream:
            return stream.read(member.file_size)

    require("byteorder" not in members or read_member("byteorder") == b"little", "its tensors are not little-endian")
    root, _ = parse_pickle(read_member("data.pkl"))
    return root, lambda key: read_member(f"data/{key}")


def _open_legacy_format(content: mmap.mmap) -> tuple[Any, StorageReader]:
    """The file has five pickles, and then each storage as a 64-bit element count followed by its elements."""
    for _ in ("magic number", "protocol version", "system information"):
        parse_pickle(content)
    root, persistent_ids = parse_pickle(content)
    storage_keys, _ = parse_pickle(content)
    dtypes = {storage.key: storage.dtype for storage in map(_parse_storage, persistent_ids) if storage}
    require(isinstance(storage_keys, list), "it has no list of storages")
    spans = {}
    offset = content.tell()
    for key in storage_keys:
        require(isinstance(key, str) and key in dtypes, "it lists a storage that no tensor uses")
        start = offset + 8
        offset = start + int.from_bytes(content[offset:start], "little") * dtypes[key].itemsize
        require(offset <= len(content), f"a storage ends at byte {offset:,} of {len(content):,}")
        spans[key] = slice(start, offset)
    require(spans.keys() == dtypes.keys(), "a tensor uses a storage that is not listed")
    return root, lambda key: content[spans[key]]


def _parse_storage(persistent_id: Any) -> _Storage | None:
    """Returns None unless `persistent_id` refers to a storage with one of `STORAGE_DTYPES`."""
    match persistent_id:
        case PersistentId(["storage", Global(type_name), str() as key, _, _, [_, int() as offset, _]]):
            pass
        case PersistentId(["storage", Global(type_name), str() as key, *_]):
            offset = 0
        case _:
            return None
    dtype = STORAGE_DTYPES.get(type_name.rpartition(".")[2])
    return None if dtype is None else _Storage(key, dtype, offset)


def _build_state_dict(root: Any, read_storage: StorageReader) -> dict[str, Tensor]:
    for key in STATE_DICT_KEYS:
        if isinstance(root, dict) and isinstance(root.get(key), dict):
            root = root[key]
    if not isinstance(root, dict):
        return {}

    @cache  # tensors that share a storage share its memory
    def load_storage(key: str) -> Tensor:
        content = bytearray(read_storage(key))
        return torch.frombuffer(content, dtype=torch.uint8) if content else torch.empty(0, dtype=torch.uint8)

    tensors = {}
    for name, value in root.items():
        match value:
            case Call(Global(function_name), [data, *_]) if function_name.startswith("torch._utils._rebuild_parameter"):
                value = data
        match value:
            case Call(Global(function_name), arguments) if function_name.startswith("torch._utils._rebuild_"):
                tensors[name] = _build_tensor(name, arguments, load_storage)
    return tensors


def _build_tensor(name: str, arguments: Any, load_storage: Callable[[str], Tensor]) -> Tensor:
    """Builds a view of a storage from the `arguments` of `torch._utils._rebuild_tensor` or its successors."""
    match arguments:
        case [persistent_id, offset, tuple() as shape, tuple() as strides, *_]:
            storage = _parse_storage(persistent_id)
        case _:
            storage = None
    if storage is None:
        raise ValueError(f"{name!r} is not a dense tensor of a supported type")
    require(
        len(shape) == len(strides) <= MAX_DIMENSION_COUNT
        and all(type(value) is int and 0 <= value < 2**48 for value in (storage.offset, offset, *shape, *strides)),
        f"{name!r} has an invalid shape, stride or offset",
    )
    if math.prod(shape) == 0:
        return torch.empty(shape, dtype=storage.dtype)
    elements = load_storage(storage.key).view(storage.dtype)
    first_index = storage.offset + offset
    last_index = first_index + sum((size - 1) * stride for size, stride in zip(shape, strides))
    require(
        last_index < len(elements) and math.prod(shape) <= len(elements),
        f"{name!r} has shape {list(shape)}, which exceeds its storage of {len(elements):,} elements",
    )
    return elements.as_strided(shape, strides, first_index)
