"""Person re-identification from few labels, on RGB and visible-infrared images."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reid_toolkit.deploy.gallery import Gallery
    from reid_toolkit.deploy.model import load
    from reid_toolkit.errors import Interrupted, UserError
    from reid_toolkit.evaluation.scoring import evaluate
    from reid_toolkit.neighbors.clustering import cluster
    from reid_toolkit.tracking.linking import link_tracklets
    from reid_toolkit.workflows.api import train

__version__ = "0.1.0"
__all__ = ["Gallery", "Interrupted", "UserError", "cluster", "evaluate", "link_tracklets", "load", "train"]

# Imported on first use, so that `reid --help` does not wait for torch.
_LAZY_IMPORTS = {
    "Gallery": "deploy.gallery",
    "Interrupted": "errors",
    "UserError": "errors",
    "cluster": "neighbors.clustering",
    "evaluate": "evaluation.scoring",
    "link_tracklets": "tracking.linking",
    "load": "deploy.model",
    "train": "workflows.api",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_IMPORTS:
        raise AttributeError(f"module 'reid_toolkit' has no attribute {name!r}")
    return getattr(import_module(f"reid_toolkit.{_LAZY_IMPORTS[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
