"""The page of `reid link`: each identity's tracklets, side by side."""

from pathlib import Path

import numpy as np

from reid_toolkit.data.samples import group_indices
from reid_toolkit.viz.pages import make_thumbnail_urls, write_page
from reid_toolkit.workflows.link import LinkResult

MAX_TRACKLETS = 1500
MAX_TRACKLETS_PER_IDENTITY = 50
CROPS_PER_TRACKLET = 2


def write_links_page(path: Path, result: LinkResult) -> None:
    """Writes the identities of `result` to the HTML file `path`: linked ones first, each group by rising confidence."""
    tracklets = result.tracklets
    images_by_tracklet = group_indices(tracklets.indices)

    def describe_tracklet(index: int) -> dict:
        segments = np.array_split(images_by_tracklet[index], CROPS_PER_TRACKLET)
        return {
            "camera": tracklets.cameras[index],
            "name": tracklets.names[index],
            "confidence": result.confidences[index],
            "true_identity": result.true_identities[index],
            "images": [result.images[segment[len(segment) // 2]] for segment in segments if len(segment)],
        }

    groups = group_indices(result.identities)
    groups.sort(key=lambda members: (len(members) == 1, result.confidences[members].min()))
    identities = []
    shown_count = 0
    for members in groups:
        shown = np.sort(members[np.argsort(result.confidences[members], kind="stable")[:MAX_TRACKLETS_PER_IDENTITY]])
        if shown_count + len(shown) > MAX_TRACKLETS:
            break
        shown_count += len(shown)
        identities.append((result.identities[members[0]], len(members), [describe_tracklet(index) for index in shown]))
    paths = [image for _, _, members in identities for tracklet in members for image in tracklet["images"]]
    write_page(
        path,
        "links.html",
        identities=identities,
        identity_count=len(groups),
        tracklet_count=len(tracklets),
        shown_count=shown_count,
        metrics=result.metrics,
        thumbnails=make_thumbnail_urls(paths),
    )
