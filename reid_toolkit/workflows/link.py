"""Gives each tracklet of a CSV file a global identity, and writes links.csv and MOTChallenge files."""

import re
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import numpy as np
import torch

from reid_toolkit.console import log_message
from reid_toolkit.data.constraints import Constraints, read_constraints
from reid_toolkit.data.manifest import Manifest, list_rejections, read_manifest
from reid_toolkit.data.samples import MODALITIES, UNKNOWN, UNKNOWN_FRAME
from reid_toolkit.deploy.model import load
from reid_toolkit.errors import require
from reid_toolkit.neighbors.linkage import link_features
from reid_toolkit.storage.outputs import check_output, record_output
from reid_toolkit.storage.table import write_table
from reid_toolkit.tracking.crop_directory import TRACKS_FILE, encode_camera_name
from reid_toolkit.tracking.link_file import LinkFile, get_link_file_path, write_link_file
from reid_toolkit.tracking.metrics import compute_link_metrics
from reid_toolkit.tracking.tracklets import Tracklets
from reid_toolkit.tracking.tracks import write_mot_file

MOT_ID_PATTERN = re.compile(r"[1-9][0-9]{0,8}")


@dataclass(frozen=True)
class LinkResult:
    """The outcome of `link_manifest`.

    Attributes:
        images: [N] paths of the crops.
        tracklets: Their T tracklets.
        identities: [T] a given label, or else a positive integer as text.
        confidences: [T] in [0, 1].
        true_identities: [T] text, or UNKNOWN.
        metrics: Those of `compute_link_metrics` on the tracklets with a true identity. Empty if there is none.
    """

    images: np.ndarray
    tracklets: Tracklets
    identities: np.ndarray
    confidences: np.ndarray
    true_identities: np.ndarray
    metrics: dict[str, float]


def link_manifest(
    model_source: str | Path,
    source: Path,
    output: Path,
    one_track_per_camera: bool = False,
    mot_directory: Path | None = None,
    constraints_file: Path | None = None,
    truth_file: Path | None = None,
    device: str = "auto",
) -> LinkResult:
    """Embeds the crops of `source`, links their tracklets, and writes the result.

    Args:
        model_source: The model that embeds the crops: anything that `load` takes.
        source: A `custom` CSV file or a directory of crops. Its identities are kept.
        output: The CSV file to write, with one row for each tracklet.
        one_track_per_camera: Whether each identity passes each camera at most once.
        mot_directory: Where to write each camera's tracks with global IDs. `source` must come from `reid crop`.
        constraints_file: A CSV file of must-link and cannot-link pairs of crops.
        truth_file: A CSV file of true identities, which are used only for the metrics.
        device: The device that runs the model.
    """
    inputs = [path for path in (source, constraints_file, truth_file) if path]
    check_output(output, inputs=inputs, suffixes=[".csv"])
    check_output(get_link_file_path(output), inputs=inputs)
    manifest = read_manifest(source)
    for note in manifest.notes:
        log_message(note)
    samples = manifest.samples
    tracklets = Tracklets.from_manifest(manifest)
    mot_files = _check_mot_outputs(mot_directory, tracklets, source) if mot_directory else {}
    constraints = read_constraints(constraints_file, samples) if constraints_file else Constraints()
    true_identities = tracklets.read_true_identities(truth_file) if truth_file else np.full(len(tracklets), UNKNOWN)
    require(
        not one_track_per_camera or len(set(zip(samples.camera, samples.modality))) > 1,
        f"--one-track-per-camera would link nothing, because {source} has only one camera.",
    )

    model = load(model_source, device)
    features = model.embed(samples.image.tolist(), [MODALITIES[code] for code in samples.modality])
    # Full tracks tell exactly which tracklets are simultaneous, where the crops' frames only approximate it.
    has_full_track = np.isin(manifest.camera_names, list(tracklets.tracks_by_camera))
    constraints += Constraints.from_pairs(cannot_link=tracklets.find_simultaneous_pairs())
    constraints += Constraints.from_pairs(cannot_link=_find_rejected_pairs(manifest))
    links = link_features(
        torch.from_numpy(features),
        2 * samples.camera + samples.modality,
        tracklets.indices,
        np.where(has_full_track, UNKNOWN_FRAME, samples.frame),
        samples.classes,
        constraints.must_link,
        constraints.cannot_link,
        one_track_per_camera,
        tracklets.find_continuations(),
    )

    labels = samples.identities.tolist()
    mot_ids = _assign_mot_ids(labels, links.identities.max() + 1)
    identities = np.array([*labels, *mot_ids[len(labels) :].astype(str)])[links.identities]
    is_scored = true_identities != UNKNOWN
    metrics = {}
    if is_scored.any():
        box_counts = tracklets.count_boxes()
        metrics = compute_link_metrics(true_identities[is_scored], identities[is_scored], box_counts[is_scored])
    result = LinkResult(samples.image, tracklets, identities, links.confidences, true_identities, metrics)
    _write_links(output, result, mot_ids[links.identities] if mot_files else None)
    _write_mot_files(mot_files, tracklets, mot_ids[links.identities])
    content = LinkFile(
        manifest=source.absolute(),
        model=str(Path(model_source).absolute() if Path(model_source).exists() else model_source),
        constraints_file=str(constraints_file.absolute()) if constraints_file else "",
        one_track_per_camera=one_track_per_camera,
        images=samples.image,
        features=features,
        cameras=manifest.camera_names,
        tracklets=manifest.tracklet_names,
        frames=samples.frame,
        labels=samples.identity,
        identities=identities[tracklets.indices],
        confidences=links.confidences[tracklets.indices],
    )
    write_link_file(output, content)
    return result


def _find_rejected_pairs(manifest: Manifest) -> list[tuple[int, int]]:
    """Returns the image indices of each pseudo-label that the user rejected in `manifest`."""
    index_by_path = dict(zip(manifest.samples.image, count()))
    rejections = list_rejections(manifest.rows)
    return [(index_by_path[path], index_by_path[other]) for path, other in rejections if other in index_by_path]


def _check_mot_outputs(directory: Path, tracklets: Tracklets, source: Path) -> dict[str, Path]:
    """Returns each camera's output file, after checking that it can be written."""
    files = {}
    for camera in np.unique(tracklets.cameras).tolist():
        require(
            camera in tracklets.tracks_by_camera,
            f"--mot-directory requires the {TRACKS_FILE} that `reid crop` writes beside the crops, with all their "
            f"tracklets. The camera '{camera}' of {source} has none.",
        )
        files[camera] = directory / f"{encode_camera_name(camera)}.txt"
        check_output(files[camera])
    return files


def _assign_mot_ids(labels: list[str], identity_count: int) -> np.ndarray:
    """Returns a distinct positive integer for each identity, `labels` first. A label that is one keeps its value."""
    ids = [int(label) if MOT_ID_PATTERN.fullmatch(label) else 0 for label in labels]
    # Starting above every numeric label also keeps a new identity 7 apart from a label 007.
    new_ids = count(max((int(label) for label in labels if label.isdecimal() and len(label) < 10), default=0) + 1)
    return np.array([mot_id or next(new_ids) for mot_id in ids + [0] * (identity_count - len(labels))])


def _write_links(output: Path, result: LinkResult, mot_ids: np.ndarray | None) -> None:
    columns = {
        "camera": result.tracklets.cameras,
        "tracklet": result.tracklets.names,
        "identity": result.identities,
        "confidence": np.char.mod("%.3f", result.confidences),
    }
    if mot_ids is not None and (mot_ids.astype(str) != result.identities).any():
        columns["mot_id"] = mot_ids.astype(str)
    write_table(output, (dict(zip(columns, map(str, cells))) for cells in zip(*columns.values())))
    record_output(output)


def _write_mot_files(files: dict[str, Path], tracklets: Tracklets, mot_ids: np.ndarray) -> None:
    """Writes each camera's boxes with the `mot_ids` [T] of their tracklets. A track with no crop gets a new ID."""
    next_id = mot_ids.max() + 1
    for name, file in files.items():
        camera = tracklets.tracks_by_camera[name]
        ids = mot_ids[camera.tracklet_indices]
        has_no_crop = camera.tracklet_indices < 0
        track_ids, track_indices = np.unique(camera.tracks.ids[has_no_crop], return_inverse=True)
        ids[has_no_crop] = next_id + track_indices
        next_id += len(track_ids)
        write_mot_file(file, replace(camera.tracks, ids=ids))
        record_output(file)
