"""Conversion of 16-bit, 32-bit and floating-point images, which are usually thermal, to 8 bits."""

import numpy as np

from reid_toolkit.errors import require

MAX_OUTLIER_FRACTION = 0.02  # of the pixels, at each end of the value range
MIN_OUTLIER_GAP = 0.1  # between an outlier and the nearest inlier, as a fraction of the central value range
SATURATED_VALUES = (0, 65535)  # dead or stuck sensor lines and padding, which can exceed MAX_OUTLIER_FRACTION


def stretch_to_uint8(pixels: np.ndarray) -> np.ndarray:
    """Maps the inlier range of `pixels` [height, width] linearly to [0, 255].

    Outliers and infinities are clipped to that range, and NaN becomes 0.
    """
    pixels = pixels.astype(np.float32)
    finite_values = pixels[np.isfinite(pixels)]
    require(finite_values.size, "every pixel is NaN or infinite")
    low, high = find_inlier_range(finite_values)
    clipped = np.nan_to_num(pixels.clip(low, high), nan=float(low))
    return ((clipped - low) * (255 / (high - low or 1))).round().astype(np.uint8)


def find_inlier_range(values: np.ndarray) -> tuple[np.float32, np.float32]:
    """Returns the minimum and maximum of the finite `values` [n], excluding outliers such as dead pixels.

    The range starts as the central quantiles and extends in both directions up to the first gap in the histogram.
    Unlike percentile clipping, this keeps the tails of an image that has no outlier.
    """
    values = np.sort(values)
    unsaturated = values[~np.isin(values, SATURATED_VALUES)]
    tail_count = max(1, int(MAX_OUTLIER_FRACTION * len(unsaturated)))
    central = unsaturated[tail_count:-tail_count]
    if len(central) == 0 or central[0] == central[-1]:
        return values[0], values[-1]
    is_gap = np.diff(values.astype(np.float64)) > MIN_OUTLIER_GAP * (float(central[-1]) - float(central[0]))
    segment_starts = values[np.r_[True, is_gap]]
    segment_ends = values[np.r_[is_gap, True]]
    return segment_starts[segment_starts <= central[0]][-1], segment_ends[segment_ends >= central[-1]][0]
