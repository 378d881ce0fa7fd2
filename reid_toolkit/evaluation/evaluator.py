"""Embeds the images of a dataset's evaluation splits, and scores them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from reid_toolkit import distributed
from reid_toolkit.config import Config
from reid_toolkit.data.dataset import EvaluationSplit
from reid_toolkit.data.images.decoding import Resize
from reid_toolkit.data.images.store import ImageStore
from reid_toolkit.errors import UserError
from reid_toolkit.evaluation.features import Features, collect_images
from reid_toolkit.evaluation.metrics import summarize_scores
from reid_toolkit.evaluation.scoring import compute_scores
from reid_toolkit.modeling.encoder import Encoder
from reid_toolkit.modeling.inference import Embedder
from reid_toolkit.neighbors.rerank import Reranking
from reid_toolkit.zoo.weights import compute_fingerprint

MAX_CMC_RANK = 20
PLACEHOLDER_FEATURE_DIM = 16


class Evaluator:
    """Scores encoders on `splits` with the TEST keys of `config`, on `device`.

    It decodes the images with `resize` when it is created, so that an unreadable file is found before training.
    """

    def __init__(self, config: Config, splits: Sequence[EvaluationSplit], resize: Resize, device: torch.device) -> None:
        self.config = config
        self.device = device
        self.evaluation_splits = [split for split in splits if config.TEST.MULTI_QUERY or split.pooled is None]
        self.images = collect_images(self.evaluation_splits)
        self.store = ImageStore(self.images.image, resize)

    def embed(self, encoder: Encoder) -> Features:
        """Returns the L2-normalized features of `encoder`. An image in both query and gallery is embedded once."""
        test = self.config.TEST
        embedder = Embedder(encoder, self.device, self.config.PRECISION, test.MIRROR, test.BATCH_SIZE)
        features = embedder.embed_stored(self.store, np.arange(len(self.images)), self.images.modality)
        return Features(self.images.image, F.normalize(features, out=features))

    def compute_fingerprint(self, encoder: Encoder) -> str:
        """Returns the fingerprint of `encoder` under this test's flip averaging."""
        return compute_fingerprint(encoder, self.config.TEST.MIRROR)

    def score(self, features: Features, rerank: bool = False) -> list[dict[str, Any]]:
        """Returns a row of results.json per split for `features`, followed by re-ranked rows if `rerank` is set."""
        test = self.config.TEST
        rerankings: list[Reranking | None] = [None]
        if rerank:
            rerankings.append(Reranking(test.RERANK_K1, test.RERANK_K2, test.RERANK_LAMBDA))
        jobs = [(split, reranking) for reranking in rerankings for split in self.evaluation_splits]
        return distributed.run_on_main(lambda: [self._score_split(features, *job) for job in jobs])

    def check(self) -> None:
        """Raises UserError for a split in which no query can be scored."""
        classes = np.unique(self.images.identity, return_inverse=True)[1]
        rng = np.random.default_rng(0)
        centers = rng.normal(size=(classes.max() + 1, PLACEHOLDER_FEATURE_DIM))
        placeholder_features = centers[classes] + 0.01 * rng.normal(size=(len(classes), PLACEHOLDER_FEATURE_DIM))
        features = Features(self.images.image, torch.from_numpy(placeholder_features))
        for split in self.evaluation_splits:
            try:
                compute_scores(features.build_matcher(split))
            except UserError as error:
                raise UserError(f"'{split.title}' cannot be scored. {error}") from None

    def _score_split(self, features: Features, split: EvaluationSplit, reranking: Reranking | None) -> dict[str, Any]:
        trials = [
            compute_scores(features.build_matcher(split, trial), reranking, self.config.TEST.AP_RULE)
            for trial in range(len(split.galleries))
        ]
        first_trial = trials[0]
        title = split.title
        if first_trial.camera_free:
            title += ", camera-free"
        if reranking:
            title += f", {reranking}"
        ranks = range(1, MAX_CMC_RANK + 1)
        return {
            "protocol": title,
            **summarize_scores(trials),
            "queries": first_trial.queries,
            "queries_scored": first_trial.scored,
            "draws": len(trials),
            "ap_rule": first_trial.ap_rule,
            "cmc": [round(float(np.mean([scores.rank(rank) for scores in trials])), 2) for rank in ranks],
        }
