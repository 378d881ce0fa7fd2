"""The similarity threshold below which a search reports no match."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from reid_toolkit.deploy.model import Model
from reid_toolkit.errors import require
from reid_toolkit.evaluation.results import load_results
from reid_toolkit.evaluation.verification import estimate_threshold

DEFAULT_FALSE_MATCH_RATE = 0.001


@dataclass(frozen=True)
class TestedThreshold:
    """A per-query `false_match_rate`, with the `roc` and `identity_count` of a test that convert it to a cosine."""

    roc: dict[str, list[float]]
    identity_count: int
    false_match_rate: float

    @classmethod
    def read(cls, results_path: Path, model: Model, false_match_rate: float) -> Self:
        """Reads results.json, or the run or test directory that holds it. It must be a test of `model`."""
        require(
            results_path.exists(),
            f"threshold must be a cosine in [-1, 1], or a run or test directory. There is no {results_path}.",
        )
        results = load_results(results_path)
        require(
            results.get("model_fingerprint") == model.fingerprint,
            f"{results_path} is the test of another model. Run `reid test` on this model, and pass that directory.",
        )
        verification = results["verification"]
        return cls(verification["roc"], verification.get("identity_count", 0), false_match_rate)

    def compute_cosine(self, pair_count: int) -> float:
        """Returns the threshold for a query that is compared in `pair_count` image pairs.

        Each pair gets an equal part of the rate. By the union bound, that holds however the pairs are correlated.
        """
        return estimate_threshold(self.roc, self.false_match_rate / pair_count, self.identity_count)


def resolve_threshold(
    threshold: float | str | Path | None, false_match_rate: float | None, model: Model
) -> float | TestedThreshold:
    """Validates the `threshold` and `false_match_rate` options of a search with `model`."""
    if isinstance(threshold, str | Path):
        false_match_rate = DEFAULT_FALSE_MATCH_RATE if false_match_rate is None else false_match_rate
        require(0 < false_match_rate < 1, f"The false-match rate must be a float in (0, 1), got {false_match_rate}.")
        return TestedThreshold.read(Path(threshold).expanduser(), model, false_match_rate)
    require(
        false_match_rate is None,
        "A false-match rate needs the model's test results. Also pass its run or test directory as the threshold "
        "(--threshold DIRECTORY).",
    )
    if threshold is None:
        return float("-inf")
    require(-1 <= threshold <= 1, f"threshold must be a cosine in [-1, 1], such as 0.7, got {threshold:g}.")
    return float(threshold)
