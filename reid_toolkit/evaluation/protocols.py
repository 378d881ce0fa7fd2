"""Which gallery images a query may not retrieve, and how its rank is counted."""

from dataclasses import dataclass

from reid_toolkit.errors import make_unknown_name_error


@dataclass(frozen=True)
class Protocol:
    """An evaluation protocol's exclusion and ranking rules.

    Attributes:
        excludes_same_camera: Whether a query excludes the images of its identity from its own camera.
        excluded_camera_pair: Queries from the first camera exclude every image from the second.
        ranks_identities: Whether rank k means among the first k distinct identities, rather than images.
        junk_identity: An identity whose gallery images count as neither correct nor incorrect.
    """

    excludes_same_camera: bool = False
    excluded_camera_pair: tuple[int, int] | None = None
    ranks_identities: bool = False
    junk_identity: str | None = None


PROTOCOLS = {
    "market": Protocol(excludes_same_camera=True, junk_identity="-1"),
    "sysu": Protocol(excluded_camera_pair=(3, 2), ranks_identities=True),
    "regdb": Protocol(),
    "llcm": Protocol(excludes_same_camera=True, ranks_identities=True),
}


def get_protocol(name: str) -> Protocol:
    """Returns the protocol called `name`. Raises UserError if there is none."""
    if name not in PROTOCOLS:
        raise make_unknown_name_error("protocol", name, PROTOCOLS)
    return PROTOCOLS[name]
