"""How many unknown people a tested threshold lets into a search, on Market-1501 under $REID_DATA.

Each trial divides the test identities into three: those of the model's test, those in the gallery, and unknown ones.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import reid_toolkit as reid
from benchmarks.int8 import list_market_images
from reid_toolkit.deploy.model import Model
from reid_toolkit.evaluation.matcher import QueryGalleryMatcher
from reid_toolkit.evaluation.results import save_results
from reid_toolkit.evaluation.verification import compute_verification_metrics

RATES = (0.1, 0.01, 0.001)
MAX_GALLERY_SIZE = 1600
TRIAL_COUNT = 10


def run_trial(model: Model, features: np.ndarray, names: np.ndarray, is_query: np.ndarray, seed: int) -> np.ndarray:
    """Returns, for each of RATES, the fraction of unknown queries with a match and of known ones matched correctly."""
    rng = np.random.default_rng(seed)
    is_tested, is_known, is_unknown = (
        np.isin(names, identities) for identities in np.array_split(rng.permutation(np.unique(names)), 3)
    )
    test_query = is_tested & is_query
    test_gallery = is_tested & ~is_query
    matcher = QueryGalleryMatcher(features[test_query], features[test_gallery], names[test_query], names[test_gallery])
    gallery_indices = rng.permutation(np.flatnonzero(is_known & ~is_query))[:MAX_GALLERY_SIZE]
    gallery = reid.Gallery(model)
    gallery.add_features(features[gallery_indices], names[gallery_indices])
    known_query = is_query & np.isin(names, names[gallery_indices])
    fractions = []
    with TemporaryDirectory() as directory:
        results = {"model_fingerprint": model.fingerprint, "verification": compute_verification_metrics(matcher)}
        save_results(Path(directory), results)
        for rate in RATES:
            unknown_results, known_results = (
                gallery.search_features(features[mask], 1, threshold=directory, false_match_rate=rate)
                for mask in (is_unknown & is_query, known_query)
            )
            matched_names = [matches[0].name if matches else "" for matches in known_results]
            fractions.append([np.mean(list(map(bool, unknown_results))), np.mean(matched_names == names[known_query])])
    return np.array(fractions)


def main() -> None:
    """Prints the mean over TRIAL_COUNT trials."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="market1501/supervised")
    parser.add_argument("--identity-step", type=int, default=1, help="use every n-th test identity")
    arguments = parser.parse_args()
    paths = [
        path
        for split in ("query", "bounding_box_test")
        for path in list_market_images(split, arguments.identity_step)
        if not path.name.startswith("0000")  # distractors can show any person
    ]
    model = reid.load(arguments.model)
    features = model.embed(paths)
    names = np.array([path.name[:4] for path in paths])
    is_query = np.array([path.parent.name == "query" for path in paths])
    fractions = np.mean([run_trial(model, features, names, is_query, seed) for seed in range(TRIAL_COUNT)], axis=0)
    for rate, (false_match_rate, identification_rate) in zip(RATES, fractions):
        print(f"rate {rate}: {false_match_rate:.2%} of unknown queries match; {identification_rate:.1%} of known ones")


if __name__ == "__main__":
    main()
