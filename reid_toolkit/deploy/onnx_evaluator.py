"""Tests an exported ONNX file."""

from typing import Any

import torch

from reid_toolkit.data.samples import MODALITIES
from reid_toolkit.errors import require
from reid_toolkit.evaluation.evaluator import Evaluator
from reid_toolkit.evaluation.features import Features


class OnnxEvaluator(Evaluator):
    """An `Evaluator` whose methods take an `OnnxModel` as their `encoder`."""

    def embed(self, encoder: Any) -> Features:
        """Embeds each test image once. The config cannot change the preprocessing that `encoder` was exported with."""
        settings = {
            "INPUT.SIZE": (tuple(self.config.INPUT.SIZE), encoder.architecture.size),
            "INPUT.RESIZE": (self.config.INPUT.RESIZE, encoder.architecture.resize_filter),
            "TEST.MIRROR": (self.config.TEST.MIRROR, encoder.embedder.mirror),
        }
        for key, (requested, exported) in settings.items():
            require(requested == exported, f"{key} is {requested}, but the ONNX file was exported with {exported}.")
        features = encoder.embed(self.images.image, [MODALITIES[code] for code in self.images.modality])
        return Features(self.images.image, torch.from_numpy(features).to(self.device))

    def compute_fingerprint(self, encoder: Any) -> str:
        """Returns the fingerprint that the file of `encoder` stores."""
        return encoder.fingerprint
