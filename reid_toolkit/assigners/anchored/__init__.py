"""The default assigner. `assigner.py` runs the stages, each of which is a pure function in its own module."""

from reid_toolkit.assigners.anchored.assigner import Anchored, Prediction
from reid_toolkit.assigners.anchored.graph import compute_node_features

__all__ = ["Anchored", "Prediction", "compute_node_features"]
