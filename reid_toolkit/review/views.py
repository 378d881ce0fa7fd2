"""Builds the JSON objects that the page displays."""

from typing import Any

import numpy as np

from reid_toolkit.data.samples import group_indices
from reid_toolkit.questions.partition import SKIPPED, UNASSIGNED, Partition
from reid_toolkit.review.session import Session

QUESTION_CROP_COUNT = 9
PREVIEW_CROP_COUNT = 42
TYPICAL_CROP_COUNT = 10  # a shortened identity shows these, then its least typical crops
PREVIEW_CROPS_PER_TRACKLET = 4
NEIGHBOR_COUNT = 4
NEIGHBOR_CROP_COUNT = 7
RECENT_ANSWER_COUNT = 20

type Json = dict[str, Any]


def describe_state(session: Session) -> Json:
    """Returns the progress, the open question, the action that undo would reverse, and the commands to run next."""
    partition = session.partition
    entries = [step.entry for step in session.steps]
    is_correction = [bool(entry.edit.moves) for entry in entries if entry.relation not in ("", SKIPPED)]
    clusters = _get_named_clusters(partition)
    return {
        "title": session.input.source.name,
        "revision": partition.revision,
        "image_count": len(partition.images.paths),
        "labeled_count": int(partition.sizes[partition.is_labeled].sum()),
        "unassigned_count": int(len(partition.images.paths) - partition.image_counts[clusters].sum()),
        "identity_count": len(clusters),
        "answer_count": len(is_correction),
        "correction_count": sum(is_correction),
        "recent_corrections": is_correction[-RECENT_ANSWER_COUNT:],
        "constraint_count": session.outputs.constraint_count,
        "last_action": entries[-1].edit.summary if entries else None,
        "question": _describe_question(session),
        "directory": str(session.input.directory),
        "commands": session.build_commands(),
        "warnings": session.outputs.warnings,
    }


def list_identities(session: Session, query: str, offset: int, limit: int) -> Json:
    """Returns `limit` identities from `offset`, least confident first, whose name or image paths contain `query`."""
    partition = session.partition
    clusters = _get_named_clusters(partition)
    if query := query.strip().casefold():
        matches = [cluster for cluster in clusters.tolist() if query in partition.names[cluster].casefold()]
        if not matches:
            images = [image for image, name in enumerate(partition.images.names) if query in name.casefold()]
            matches = partition.clusters[partition.images.tracklets[images]].tolist()
        clusters = np.intersect1d(clusters, np.array(matches, np.int64))
    image_clusters = partition.clusters[partition.images.tracklets]
    is_labeled = partition.is_labeled[partition.images.tracklets]
    sums = np.bincount(image_clusters, np.where(is_labeled, 1, session.input.confidences), len(partition.names))
    confidences = sums[clusters] / partition.image_counts[clusters]
    is_accepted = np.bincount(image_clusters, ~is_labeled, len(partition.names))[clusters] == 0
    order = np.lexsort((confidences, is_accepted))[offset : offset + limit]
    identities = [
        describe_identity(session, int(clusters[index])) | {"confidence": float(confidences[index])} for index in order
    ]
    return {"revision": partition.revision, "total": len(clusters), "identities": identities}


def describe_identity(session: Session, cluster: int, limit: int | None = None) -> Json:
    """Returns `cluster` with its first `limit` crops, most typical first, or with a preview if `limit` is None."""
    partition = session.partition
    nodes = partition.sort_by_typicality(partition.members[cluster])
    if limit is None:
        crops_per_node = min(PREVIEW_CROPS_PER_TRACKLET, max(1, PREVIEW_CROP_COUNT // max(len(nodes), 1)))
        shown = np.delete(nodes, slice(TYPICAL_CROP_COUNT, TYPICAL_CROP_COUNT - PREVIEW_CROP_COUNT))
        images = [image for node in shown for image in _sample_evenly(partition.get_images(node[None]), crops_per_node)]
    else:
        images = partition.get_images(nodes)[:limit].tolist()
    return _describe_group(session, nodes, images) | {"id": cluster, "name": partition.names[cluster]}


def describe_unassigned(session: Session, limit: int) -> Json:
    """Returns the first `limit` unassigned crops, in the form of an identity without a name."""
    partition = session.partition
    nodes = np.flatnonzero(~np.isin(partition.clusters, _get_named_clusters(partition)))
    images = partition.get_images(nodes[:limit])[:limit].tolist()
    identity = _describe_group(session, nodes, images) | {"id": None, "name": UNASSIGNED}
    return {"revision": partition.revision, "total": min(len(nodes), 1), "identities": [identity] if images else []}


def describe_image(session: Session, image: int) -> Json:
    """Returns the columns and the identity of `image`, and the nearest other identities."""
    partition = session.partition
    node = partition.images.tracklets[image]
    cluster = partition.clusters[node]
    similarities = partition.compute_similarities(partition.features[node][None])[0]
    others = np.setdiff1d(_get_named_clusters(partition), cluster, assume_unique=True)
    neighbors = []
    for other in others[np.argsort(-similarities[others])[:NEIGHBOR_COUNT]].tolist():
        nodes = partition.sort_by_typicality(partition.members[other])
        neighbor = _describe_group(session, nodes, _choose_examples(partition, nodes, NEIGHBOR_CROP_COUNT))
        neighbors.append(neighbor | {"id": other, "name": partition.names[other], "cosine": float(similarities[other])})
    row = session.input.rows[session.input.row_index_by_image[image]]
    return _describe_crop(session, image) | {
        "revision": partition.revision,
        "path": partition.images.paths[image],
        "tracklet": row.get("tracklet", ""),
        "frame": row.get("frame", ""),
        "identity": partition.names[cluster],
        "identity_id": int(cluster),
        "neighbors": neighbors,
    }


def _describe_question(session: Session) -> Json | None:
    question = session.question
    if question is None:
        return None
    partition = session.partition
    sides = [
        _describe_group(session, nodes, _choose_examples(partition, nodes, QUESTION_CROP_COUNT))
        | {"name": partition.names[partition.clusters[nodes[0]]]}
        for nodes in (question.first, question.second)
    ]
    first_cluster, second_cluster = partition.clusters[question.key].tolist()
    return {"key": question.key, "sides": sides, "is_split": first_cluster == second_cluster}


def _describe_group(session: Session, nodes: np.ndarray, images: list[int]) -> Json:
    partition = session.partition
    return {
        "image_count": int(partition.sizes[nodes].sum()),
        "camera_count": len(set(partition.images.cameras[partition.representative_images[nodes]].tolist()) - {0}),
        "is_accepted": bool(partition.is_labeled[nodes].all()),
        "crops": [_describe_crop(session, int(image)) for image in images],
    }


def _describe_crop(session: Session, image: int) -> Json:
    node = int(session.partition.images.tracklets[image])
    return {
        "image": image,
        "node": node,
        "node_size": int(session.partition.sizes[node]),
        "camera": session.input.rows[session.input.row_index_by_image[image]].get("camera", ""),
        "is_labeled": bool(session.partition.is_labeled[node]),
    }


def _choose_examples(partition: Partition, nodes: np.ndarray, crop_count: int) -> list[int]:
    """Returns the representative image of `nodes[0]`, then images of typical nodes from each camera in turn."""
    ranks = np.empty(len(nodes), np.int64)
    for indices in group_indices(partition.camera_bins[nodes]):
        ranks[indices] = np.arange(len(indices))
    chosen = nodes[np.argsort(ranks, kind="stable")[:crop_count]]
    images = partition.representative_images[chosen].tolist()
    other_images = np.setdiff1d(partition.get_images(chosen), images)
    return images + _sample_evenly(other_images, crop_count - len(images))


def _sample_evenly(values: np.ndarray, max_count: int) -> list[int]:
    return values[np.linspace(0, len(values) - 1, min(len(values), max_count)).astype(np.int64)].tolist()


def _get_named_clusters(partition: Partition) -> np.ndarray:
    is_named = np.fromiter(map(bool, partition.names), bool, len(partition.names))
    return np.flatnonzero(is_named & (partition.node_counts[: len(is_named)] > 0))
