"""Chooses identities to hold out of a user's data, and the protocol that scores them in validation and test alike."""

import numpy as np

from reid_toolkit.data.dataset import EvaluationSplit
from reid_toolkit.data.hashing import shuffle_by_hash
from reid_toolkit.data.history import compute_image_digests
from reid_toolkit.data.samples import INFRARED, UNKNOWN, Samples

MIN_TEST_IDENTITIES = 5


def choose_test_identities(samples: Samples, excluded: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    """Samples test identities for the hardest protocol that the labels allow.

    Args:
        samples: The labeled images.
        excluded: Identities that must not be chosen.
        fraction: The fraction to choose of the identities that the protocol can score.
        seed: Seeds the choice.

    Returns:
        At least MIN_TEST_IDENTITIES identities, or none if fewer than that would remain on either side.
    """
    for identities in _find_scorable_identities(samples).values():
        candidates = np.setdiff1d(identities, excluded)
        if len(identities) >= 2 * MIN_TEST_IDENTITIES and len(candidates) >= MIN_TEST_IDENTITIES:
            count = max(MIN_TEST_IDENTITIES, round(fraction * len(identities)))
            return shuffle_by_hash(candidates, f"test {seed}")[:count]
    return np.empty(0, str)


def build_all_against_all_split(title: str, samples: Samples) -> EvaluationSplit:
    """Uses `samples` as both queries and gallery: across modalities, else across cameras, else across tracklets.

    A query never retrieves itself or its own tracklet. The protocol's name is appended to `title`.
    """
    counts = {view: len(identities) for view, identities in _find_scorable_identities(samples).items()}
    required_count = np.clip(max(counts.values()), 1, MIN_TEST_IDENTITIES)
    if counts["modality"] >= required_count:
        is_infrared = samples.modality == INFRARED
        shared_tracklets = set(samples.tracklet[is_infrared]) & set(samples.tracklet[~is_infrared]) - {UNKNOWN}
        protocol = "market" if shared_tracklets else "regdb"
        samples = use_tracklets_as_cameras(samples) if shared_tracklets else samples
        query = samples[is_infrared & samples.labeled]
        return EvaluationSplit(f"{title}, infrared to visible", query, [samples[~is_infrared]], protocol)
    if counts["camera"] < required_count:
        samples = use_tracklets_as_cameras(samples)
        title = f"{title}, camera-free"
    return EvaluationSplit(title, samples[samples.labeled], [samples])


def build_query_gallery_split(samples: Samples, is_query: np.ndarray) -> EvaluationSplit:
    """Splits `samples` by the mask `is_query` [N]. Without cameras, a query skips only itself and its own tracklet."""
    title = "single query"
    identities_by_view = _find_scorable_identities(samples)
    if not len(identities_by_view["camera"]) and not len(identities_by_view["modality"]):
        samples = use_tracklets_as_cameras(samples)
        title = "single query, camera-free"
    elif not len(identities_by_view["camera"]):
        samples = samples.replace(camera=samples.modality + 1)
    return EvaluationSplit(title, samples[is_query], [samples[~is_query]])


def use_tracklets_as_cameras(samples: Samples) -> Samples:
    """Gives each tracklet of `samples`, and each untracked image with its identical copies, a camera of its own."""
    digests = np.char.mod("image %d", compute_image_digests(samples.image))
    views = np.where(samples.tracklet == UNKNOWN, digests, samples.tracklet)
    return samples.replace(camera=np.unique(views, return_inverse=True)[1] + 1)


def find_copies(samples: Samples, digests: np.ndarray, other_digests: np.ndarray) -> np.ndarray:
    """Returns a mask [N] of the `samples` whose `digests` [N] are in `other_digests`, and of their tracklets."""
    tracklet_indices = samples.index_tracklets()[1]
    return np.isin(tracklet_indices, tracklet_indices[np.isin(digests, other_digests)])


def _find_scorable_identities(samples: Samples) -> dict[str, np.ndarray]:
    """Returns the identities with several modalities, cameras or tracklets, from the hardest protocol down."""
    samples = samples[samples.labeled]
    identities, first_indices, classes = np.unique(samples.identity, return_index=True, return_inverse=True)
    columns = {"modality": samples.modality, "camera": samples.camera, "tracklet": samples.index_tracklets()[1]}
    return {
        view: identities[np.unique(classes[column != column[first_indices][classes]])]
        for view, column in columns.items()
    }
