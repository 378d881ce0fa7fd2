"""Saliency maps: which regions of an image determine its embedding."""

import math
from itertools import pairwise, product

import numpy as np
import torch
from matplotlib.figure import Figure

from reid_toolkit.console import track_progress
from reid_toolkit.data.samples import MODALITIES, Samples
from reid_toolkit.deploy.model import Model
from reid_toolkit.modeling.backbones.vit import VisionTransformer
from reid_toolkit.modeling.encoder import Encoder
from reid_toolkit.viz.pages import load_thumbnails
from reid_toolkit.viz.style import format_label
from reid_toolkit.viz.tiles import THUMBNAIL_RESIZE
from reid_toolkit.workflows.run import Run

DEFAULT_IMAGE_COUNT = 10
OCCLUSION_GRID = (8, 4)  # rows and columns of cells; each cell costs one forward pass


def compute_saliency_map(model: Model, path: str, modality: str = "visible") -> np.ndarray:
    """Returns the saliency of the image at `path`, embedded as `modality`, as [rows, columns] in [0, 1].

    A CNN gets gradient x activation on its last feature map. That map does not locate evidence in a ViT, whose tokens
    have each mixed the whole image and whose class token bypasses the map, so a ViT gets occlusion sensitivity.
    """
    pixels = model.card.architecture.resize(path)
    encoder = model.encoder.cpu().eval()
    with torch.no_grad():
        batch = torch.tensor(pixels).permute(2, 0, 1)[None]
        feature_maps, class_token = encoder.trunk.run_backbone(batch, torch.tensor([MODALITIES.index(modality)]))
    if class_token is not None or isinstance(encoder.trunk.backbone, VisionTransformer):
        saliency = _compute_occlusion_sensitivity(model, pixels, modality)
    else:
        saliency = _compute_gradient_times_activation(encoder, feature_maps[-1])
    return saliency / (saliency.max() or 1)


def _compute_gradient_times_activation(encoder: Encoder, feature_map: torch.Tensor) -> np.ndarray:
    """Returns each position's positive contribution to the embedding's norm, [H, W], for `feature_map` [1, C, H, W]."""
    embedding = encoder.neck(encoder.trunk.pooling(feature_map.requires_grad_()))
    [gradient] = torch.autograd.grad(embedding.norm(), feature_map)
    return (gradient * feature_map.detach()).relu().sum(1)[0].numpy()


def _compute_occlusion_sensitivity(model: Model, pixels: np.ndarray, modality: str) -> np.ndarray:
    """Returns the cosine distance that the embedding moves when each cell of `pixels` is set to their mean color."""
    mean_color = pixels.mean((0, 1)).round()
    row_edges = np.linspace(0, pixels.shape[0], OCCLUSION_GRID[0] + 1).round().astype(int)
    column_edges = np.linspace(0, pixels.shape[1], OCCLUSION_GRID[1] + 1).round().astype(int)
    images = [pixels]
    for (top, bottom), (left, right) in product(pairwise(row_edges), pairwise(column_edges)):
        occluded = pixels.copy()
        occluded[top:bottom, left:right] = mean_color
        images.append(occluded)
    features = model.embed(images, modality)
    # Equal to 1 - cosine for unit vectors, without its cancellation error.
    return (np.square(features[1:] - features[0]).sum(1) / 2).reshape(OCCLUSION_GRID)


def draw_saliency(run: Run, image_count: int = 0, seed: int = 0) -> Figure:
    """Draws `image_count` random queries (0 selects the default) above their saliency maps, selected by `seed`."""
    rng = np.random.default_rng(seed)
    splits = run.evaluation_splits
    count_per_split = math.ceil((image_count or DEFAULT_IMAGE_COUNT) / len(splits))
    images = Samples.join([split.query[rng.permutation(len(split.query))[:count_per_split]] for split in splits])
    thumbnails = load_thumbnails(images.image.tolist(), THUMBNAIL_RESIZE)
    figure = Figure((max(4, 0.62 * len(images) + 0.9), 2.9))
    panels = figure.subplots(2, len(images), squeeze=False)
    for index in track_progress(range(len(images)), "Computing saliency"):
        path = images.image[index]
        saliency = compute_saliency_map(run.model, path, MODALITIES[images.modality[index]])
        image_axes, overlay_axes = panels[:, index]
        extent = image_axes.imshow(thumbnails[path]).get_extent()
        image_axes.set_title(format_label(images.identity[index], 9), size=7)
        overlay_axes.imshow(thumbnails[path].mean(2), cmap="gray")
        overlay = overlay_axes.imshow(
            saliency, "inferno", interpolation="bicubic", alpha=0.65, vmin=0, vmax=1, extent=extent
        )
    for axes in panels.flat:
        axes.set_axis_off()
    figure.colorbar(overlay, ax=panels[1], label="saliency", ticks=[0, 1], pad=0.01)
    figure.suptitle(f"{run.dataset.title}: regions that determine the embedding", wrap=True)
    return figure
