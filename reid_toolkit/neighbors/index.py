"""An approximate faiss index of L2-normalized vectors, for collections too large for exhaustive search."""

import math
from typing import Any

import faiss
import numpy as np

SHORTLIST_FACTOR = 4  # this many times k are retrieved by their 4-bit codes, then ranked by their float16 vectors


def build_index(vectors: np.ndarray) -> Any:
    """Trains and fills an inverted-file, product-quantized index of float32 `vectors` [N, D], by inner product."""
    vector_count, feature_dim = vectors.shape
    description = f"IVF{math.isqrt(vector_count)},PQ{feature_dim // math.gcd(feature_dim, 4)}x4fs,Refine(SQfp16)"
    index = faiss.index_factory(feature_dim, description, faiss.METRIC_INNER_PRODUCT)
    clustering = faiss.extract_index_ivf(index.base_index).cp
    clustering.niter = 5
    clustering.max_points_per_centroid = 40
    clustering.min_points_per_centroid = 1
    index.train(vectors)
    index.add(vectors)
    return index


def search_index(
    index: Any, queries: np.ndarray, k: int, mask: np.ndarray | None = None, probe_fraction: float = 0.25
) -> tuple[np.ndarray, np.ndarray]:
    """Finds the approximate nearest neighbors of each query.

    Args:
        index: The result of `build_index` for N vectors.
        queries: L2-normalized float32 vectors [Q, D].
        k: The number of neighbors.
        mask: A boolean mask [N] of the vectors that may be returned. None allows all.
        probe_fraction: The fraction of the inverted lists that is probed.

    Returns:
        Cosine similarities [Q, k] in descending order, and their vector indices [Q, k], padded with -1.
    """
    bitmap = None if mask is None else np.packbits(mask, bitorder="little")
    selector = None if bitmap is None else faiss.IDSelectorBitmap(bitmap)
    probe_count = math.ceil(probe_fraction * faiss.extract_index_ivf(index.base_index).nlist)
    base_parameters = faiss.SearchParametersIVF(sel=selector, nprobe=probe_count)
    parameters = faiss.IndexRefineSearchParameters(k_factor=SHORTLIST_FACTOR, base_index_params=base_parameters)
    return index.search(queries, k, params=parameters)


def serialize_index(index: Any) -> np.ndarray:
    """Returns `index` as a uint8 array."""
    return faiss.serialize_index(index)


def deserialize_index(content: np.ndarray) -> Any:
    """Rebuilds an index from the uint8 array `content` that `serialize_index` returned."""
    return faiss.deserialize_index(content)
