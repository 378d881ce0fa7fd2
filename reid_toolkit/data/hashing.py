"""Pseudo-random orders that are the same on every machine and in every library version."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np


def shuffle_by_hash(items: np.ndarray, salt: str) -> np.ndarray:
    """Returns `items` [N] in the order of their hashes under `salt`."""
    return items[np.argsort(compute_hash_keys(items, salt))]


def compute_hash_keys(names: Iterable[Any], salt: str) -> np.ndarray:
    """Returns a 56-bit hash, as int64 [N], of each of `names`. Stored splits depend on the exact text of `salt`."""
    digests = (hashlib.sha256(f"{salt} {name}".encode(errors="surrogateescape")).digest() for name in names)
    return np.array([int.from_bytes(digest[:7]) for digest in digests], np.int64)
