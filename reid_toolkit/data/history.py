"""Identifies images by content, so that a model's training and test images are recognized under any name."""

import base64
import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from reid_toolkit.errors import UserError

DIGEST_DTYPE = np.dtype("<u8")


def compute_image_digests(paths: Iterable[str]) -> np.ndarray:
    """Returns the first 64 bits of the SHA-256 of each file in `paths`, as uint64 [N].

    An unreadable or empty file is identified by its path instead; decoding reports such files.
    """
    digests = []
    for path in paths:
        try:
            content = Path(path).read_bytes()
        except OSError:
            content = b""
        digests.append(hashlib.sha256(content or os.fsencode(path)).digest()[: DIGEST_DTYPE.itemsize])
    return np.frombuffer(b"".join(digests), DIGEST_DTYPE)


def encode_digests(digests: np.ndarray) -> str:
    """Returns the distinct `digests` [N], sorted, as base64 text of 11 characters per image."""
    return base64.b64encode(np.unique(digests).astype(DIGEST_DTYPE).tobytes()).decode()


def decode_digests(text: str) -> np.ndarray:
    """Returns the digests [N] that `encode_digests` wrote as `text`."""
    try:
        return np.frombuffer(base64.b64decode(text, validate=True), DIGEST_DTYPE)
    except (TypeError, ValueError):
        raise UserError("The record of a model's training images is damaged. Fetch the file again.") from None


@dataclass(frozen=True, eq=False)
class ImageHistory:
    """The digests of the images that a model and its ancestors were `trained` on, and `tested` on."""

    trained: np.ndarray = field(default_factory=lambda: np.empty(0, DIGEST_DTYPE))
    tested: np.ndarray = field(default_factory=lambda: np.empty(0, DIGEST_DTYPE))

    @classmethod
    def decode(cls, stored: Mapping[str, str]) -> Self:
        """Reads the `stored` form that `encode` returns. An empty mapping is an empty history."""
        return cls(decode_digests(stored.get("trained", "")), decode_digests(stored.get("tested", "")))

    def encode(self) -> dict[str, str]:
        """Returns the form that a model card stores."""
        return {"trained": encode_digests(self.trained), "tested": encode_digests(self.tested)}

    def extend(self, trained: np.ndarray, tested: np.ndarray) -> Self:
        """Returns the history after a run with the digests `trained` [N] and `tested` [M]."""
        all_trained = np.union1d(self.trained, trained)
        return type(self)(all_trained, np.setdiff1d(np.union1d(self.tested, tested), all_trained))
