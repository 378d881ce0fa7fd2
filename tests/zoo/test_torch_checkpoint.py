"""The reader of `torch.save` files: exact on intact ones, and one clear error, quickly, on any other."""

import argparse
import io
import pickle
import struct
import time
import tracemalloc
import zipfile
from collections import OrderedDict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from reid_toolkit import UserError
from reid_toolkit.zoo import pickle_parser
from reid_toolkit.zoo.tensor_file import read_tensors

FORMATS = ["zip", "zip_protocol_4", "legacy", "python2"]


class Python2Pickler(pickle._Pickler):
    """Writes strings as bytes, and an OrderedDict as a list of pairs, as Python 2 does."""

    def save(self, value, save_persistent_id=True):
        if type(value) in (str, bytes):
            content = value.encode() if isinstance(value, str) else value
            self.write(pickle.BINSTRING + struct.pack("<i", len(content)) + content)
        elif type(value) is OrderedDict:
            self.save_reduce(OrderedDict, ([list(item) for item in value.items()],), obj=value)
        else:
            super().save(value, save_persistent_id)


def make_state_dict():
    matrix = torch.arange(24.0).reshape(4, 6)
    return OrderedDict(
        matrix=matrix,
        transposed_slice=matrix.T[2:5, 1:],
        parameter=torch.nn.Parameter(torch.tensor([1.5, -2.0])),
        half=torch.tensor([0.25, 8.0]).half(),
        bfloat16=torch.tensor([3.0]).bfloat16(),
        counter=torch.tensor(7),
        empty=torch.zeros(0, 3),
    )


def serialize(content, file_format):
    stream = io.BytesIO()
    pickle_module = pickle
    if file_format == "python2":
        pickle_module = SimpleNamespace(__name__="pickle", Pickler=Python2Pickler, dump=pickle.dump)
    protocol = 4 if file_format == "zip_protocol_4" else 2
    torch.save(content, stream, pickle_module, protocol, _use_new_zipfile_serialization="zip" in file_format)
    return stream.getvalue()


def serialize_training_checkpoint(file_format):
    content = {
        "optimizer": {"state": {0: {"exp_avg": torch.ones(5).double()}}},
        "rank1": np.float32(0.9),
        "cmc": np.linspace(0, 1, 3),
        "arguments": argparse.Namespace(splits={"query"}),
        "model": "osnet",
        "state_dict": make_state_dict(),
    }
    return serialize(content, file_format)


def read_bytes(content, directory=Path()):
    (directory / "checkpoint.pth").write_bytes(content)
    return read_tensors(directory / "checkpoint.pth")


def wrap_pickle(content):
    """Returns a checkpoint in the legacy format, with the pickle `content` and no storages."""
    header = b"".join(pickle.dumps(value, 2) for value in (0x1950A86A20F9469CFC6C, 1001, {}))
    return header + content + pickle.dumps([], 2)


def read_within_limits(content, directory=Path()):
    """Returns the tensors or the UserError, after checking the CPU time and the peak of Python's allocations."""
    start_time = time.process_time()
    tracemalloc.start()
    try:
        result = read_bytes(content, directory)
        assert all(tensor.numel() <= len(content) for tensor in result.values())
    except UserError as error:
        result = error
        assert "checkpoint.pth" in str(error)
        assert len(str(error)) < 600
    finally:
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak_bytes < 20e6
    assert time.process_time() - start_time < 3
    return result


@pytest.mark.parametrize("file_format", FORMATS)
def test_training_checkpoint_gives_its_state_dict_exactly(file_format):
    actual = read_bytes(serialize_training_checkpoint(file_format))
    torch.testing.assert_close(actual, dict(make_state_dict()), rtol=0, atol=0)


class UnsafePickle:
    def __reduce__(self):
        return Path.touch, (Path("marker_file"),)


@pytest.mark.parametrize("file_format", FORMATS)
def test_code_in_a_checkpoint_never_runs(file_format):
    actual = read_bytes(serialize({"weight": torch.ones(2), "callback": UnsafePickle()}, file_format))
    assert list(actual) == ["weight"]
    for content in ({"model": UnsafePickle()}, torch.nn.Linear(2, 2)):
        with pytest.raises(UserError, match="no state_dict"):
            read_bytes(serialize(content, file_format))
    assert not Path("marker_file").exists()


class DeclaredTensor:
    """Pickles as a tensor with any offset, shape and strides, on a storage of four floats."""

    def __init__(self, *layout):
        self.layout = layout

    def __reduce__(self):
        storage = torch.arange(4.0).__reduce_ex__(2)[1][0]
        return torch._utils._rebuild_tensor, (storage, *self.layout)


@pytest.mark.parametrize("file_format", ["zip", "legacy"])
def test_declared_layout_is_checked_against_the_storage(file_format):
    assert read_bytes(serialize({"weight": DeclaredTensor(1, (2,), (2,))}, file_format))["weight"].tolist() == [1, 3]
    for layout in [(0, (5,), (1,)), (3, (2,), (1,)), (0, (10**6, 10**6), (0, 0)), (-1, (1,), (1,)), (0, (2,), (-1,))]:
        with pytest.raises(UserError, match=r"'weight' has .*shape"):
            read_bytes(serialize({"weight": DeclaredTensor(*layout)}, file_format))


@pytest.mark.parametrize(
    "content",
    [
        pickle.BINBYTES8 + struct.pack("<Q", 2**40),
        b"N" + pickle.LONG_BINPUT + struct.pack("<I", 2**31 - 1) + b".",
        b"})" + (pickle.DUP + pickle.TUPLE2) * 200 + b"Ns.",
        b"})" + pickle.TUPLE1 * 20_000 + b"Ns.",
    ],
    ids=["huge_string", "huge_memo_index", "exponential_key", "deep_key"],
)
def test_costly_pickle_is_rejected_within_limits(content):
    assert isinstance(read_within_limits(wrap_pickle(content)), UserError)


def test_pickle_over_the_opcode_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(pickle_parser, "MAX_OPCODE_COUNT", 100)
    with pytest.raises(UserError, match="limit of 100 opcodes"):
        read_bytes(serialize_training_checkpoint("legacy"))


def test_highly_compressed_archive_is_rejected():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("archive/data.pkl", bytes(10**6))
    assert "times its size" in str(read_within_limits(stream.getvalue()))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", "an empty file"),
        (b"\xef\xbb\xbf\n<!DOCTYPE html><title>Quota exceeded</title>", "an HTML page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
        (b"\x89PNG\r\n\x1a\n\x00\x00", "neither a safetensors file nor a checkpoint"),
    ],
)
def test_file_of_another_type_is_identified(content, expected):
    assert expected in str(read_within_limits(content))


@pytest.fixture(scope="module", params=["zip", "legacy", "python2"])
def intact_checkpoint(request):
    return serialize_training_checkpoint(request.param)


@given(data=st.data())
def test_truncated_checkpoint_is_rejected(intact_checkpoint, tmp_path_factory, data):
    length = data.draw(st.integers(0, len(intact_checkpoint) - 1))
    assert isinstance(read_within_limits(intact_checkpoint[:length], tmp_path_factory.getbasetemp()), UserError)


@settings(max_examples=80)
@given(random=st.randoms(use_true_random=True))
def test_mutated_checkpoint_gives_tensors_or_one_error(intact_checkpoint, tmp_path_factory, random):
    content = bytearray(intact_checkpoint)
    for _ in range(random.randint(1, 3)):
        start = random.randrange(len(content))
        removed_count, inserted_count = random.choice([(1, 1), (1, 1), (4, 4), (0, 2), (3, 0)])
        content[start : start + removed_count] = random.randbytes(inserted_count)
    read_within_limits(bytes(content), tmp_path_factory.getbasetemp())
