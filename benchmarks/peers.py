"""The same jobs through torchreid and fast-reid, each with the fastest of its own options."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file

from benchmarks import inputs
from benchmarks.toolkit import Job

IS_ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if IS_ON_GPU else "cpu"


def prepare_score(directory: Path, query_count: int, gallery_count: int, rerank: bool = False) -> Job:
    from pyppbox_torchreid.metrics import compute_distance_matrix
    from pyppbox_torchreid.metrics.rank_cylib.rank_cy import evaluate_cy

    data = inputs.make_features(query_count + gallery_count)
    query = data[:query_count]
    gallery = data[query_count:]

    def compute_cosine_distances(*sets: inputs.LabeledFeatures) -> torch.Tensor:
        return compute_distance_matrix(*(torch.from_numpy(images.features) for images in sets), "cosine")

    def run_job() -> list[float]:
        if rerank:  # its re-ranking squares the distances, so Euclidean ones give the published method
            pairs = (query, gallery), (query, query), (gallery, gallery)
            matrices = [compute_cosine_distances(*pair).clamp_(min=0).mul_(2).sqrt_().numpy() for pair in pairs]
            distances = _import_fastreid("evaluation.rerank").re_ranking(*matrices, 20, 6, 0.3)
        else:
            distances = compute_cosine_distances(query, gallery).numpy()
        cmc, mean_ap = evaluate_cy(distances, query.ids, gallery.ids, query.cameras, gallery.cameras, 20, False)
        return [100 * float(score) for score in (mean_ap, cmc[0], cmc[4])]

    return run_job


def prepare_rerank(directory: Path, query_count: int, gallery_count: int) -> Job:
    return prepare_score(directory, query_count, gallery_count, rerank=True)


def prepare_cluster(directory: Path, image_count: int) -> Job:
    from sklearn.cluster import DBSCAN

    features = torch.from_numpy(inputs.make_features(image_count).features)
    compute_jaccard_distance = _import_fastreid("utils.compute_dist").compute_jaccard_distance
    dbscan = DBSCAN(0.6, min_samples=4, metric="precomputed")
    return lambda: dbscan.fit_predict(compute_jaccard_distance(features, 30, 6, search_option=3))


def prepare_train(directory: Path, step_count: int) -> Job:
    import pyppbox_torchreid as torchreid

    torch.backends.cudnn.benchmark = True  # as its own training script sets
    data = torchreid.data.ImageDataManager(
        root=str(inputs.write_crops(directory, step_count * inputs.BATCH_SIZE).parents[1]),
        sources="market1501",
        transforms=["random_flip", "random_crop", "random_erase"],
        batch_size_train=inputs.BATCH_SIZE,
        train_sampler="RandomIdentitySampler",
        # On two cores, workers only take time from the network. A GPU's loader gets the cores that are spare.
        workers=min(12, max(1, os.cpu_count() - 2)) if IS_ON_GPU else 0,
        use_gpu=IS_ON_GPU,
    )
    network = _load_resnet50(directory, data.num_train_pids, "triplet")
    optimizer = torchreid.optim.build_optimizer(network)
    engine = torchreid.engine.ImageTripletEngine(data, network, optimizer, use_gpu=IS_ON_GPU)
    engine.epoch = 0
    engine.max_epoch = 1
    assert len(data.train_loader) == step_count
    return engine.train


def prepare_embed(directory: Path, image_count: int) -> Job:
    from pyppbox_torchreid.utils import FeatureExtractor, feature_extractor

    with patch.object(feature_extractor, "build_model", return_value=_load_resnet50(directory, 1)):  # it would download
        extract_features = FeatureExtractor("resnet50", device=DEVICE, verbose=False)
    files = inputs.list_crop_files(directory, image_count)
    batch_size = 256 if IS_ON_GPU else 8

    def run_job() -> np.ndarray:
        batches = [extract_features(files[start : start + batch_size]) for start in range(0, image_count, batch_size)]
        return F.normalize(torch.cat(batches)).cpu().numpy()

    return run_job


def _import_fastreid(module: str) -> Any:
    """fast-reid's packages fail to import on today's Python, so empty modules replace them."""
    if "fastreid" not in sys.modules:
        root = Path(find_spec("fastreid").origin).parent
        for package in ("fastreid", "fastreid.utils", "fastreid.evaluation"):
            sys.modules[package] = ModuleType(package)
            sys.modules[package].__path__ = [str(root.parent / package.replace(".", "/"))]
    return import_module(f"fastreid.{module}")


def _load_resnet50(directory: Path, class_count: int, loss: str = "softmax") -> torch.nn.Module:
    from pyppbox_torchreid.models import resnet50

    network = resnet50(class_count, loss, pretrained=False)
    tensors = load_file(inputs.write_resnet50_weights(directory))
    state = {name.removeprefix("trunk.backbone.").removeprefix("stem."): tensor for name, tensor in tensors.items()}
    assert all(name.startswith("classifier") for name in network.load_state_dict(state, strict=False).missing_keys)
    return network.to(DEVICE)
