"""Nearest neighbors, k-reciprocal Jaccard distance and clustering, for assigners, re-ranking, linking and search."""
