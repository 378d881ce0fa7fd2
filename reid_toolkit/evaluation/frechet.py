"""Measures of how generated images differ from real ones, in an encoder's feature space."""

import numpy as np


def compute_frechet_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Returns the squared Fréchet distance between Gaussians fitted to `first` [n, d] and `second` [m, d]."""
    first_mean, first_factor = _fit_gaussian(first)
    second_mean, second_factor = _fit_gaussian(second)
    # With covariances AᵀA and BᵀB, the trace of the square root of their product is the nuclear norm of ABᵀ.
    cross_trace = np.linalg.svdvals(np.inner(first_factor, second_factor)).sum()
    mean_term = np.square(first_mean - second_mean).sum()
    return float(mean_term + np.square(first_factor).sum() + np.square(second_factor).sum() - 2 * cross_trace)


def compute_variance_ratio(generated: np.ndarray, real: np.ndarray) -> float:
    """Returns the total variance of `generated` [n, d] over that of `real` [m, d]. Mode collapse gives about 0."""
    return float(generated.var(0).sum() / real.var(0).sum())


def _fit_gaussian(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the mean of `features` [n, d], and a factor A of their sample covariance AᵀA."""
    mean = features.mean(0, dtype=np.float64)
    return mean, np.linalg.qr((features - mean) / (len(features) - 1) ** 0.5, mode="r")
