"""Renders synthetic pedestrians walking past cameras, with their tracks and true identities."""

from pathlib import Path

import numpy as np
from PIL import Image

from reid_toolkit.data.images.pedestrians import HEIGHT, WIDTH, Camera, Person, render_tracklet
from reid_toolkit.storage.table import write_table
from reid_toolkit.tracking.tracks import Tracks, write_mot_file

FRAME_WIDTH = 480
FRAME_HEIGHT = 288
FRAME_RATE = 8
FRAMES_PER_TRACK = 16
ENTRY_INTERVAL = 4  # frames between two pedestrians
LANE_TOPS = (10, 150)  # pixels
TRUTH_FILE = "truth.csv"


def write_synthetic_videos(directory: Path, camera_names: list[str], identity_count: int = 12, seed: int = 0) -> None:
    """Writes NAME.mp4 and the tracks NAME.txt for each of `camera_names`, and truth.csv, into `directory`.

    Each of `identity_count` pedestrians passes each camera once, in an order and with a look drawn from `seed`.
    """
    rng = np.random.default_rng(seed)
    persons = [Person.sample(rng) for _ in range(identity_count)]
    rows = []
    for name in camera_names:
        order = rng.permutation(identity_count)
        tracks = _plan_tracks(identity_count)
        write_mot_file(directory / f"{name}.txt", tracks)
        _write_video(directory / f"{name}.mp4", tracks, [persons[index] for index in order], rng)
        rows += [
            {"camera": name, "tracklet": str(track_id), "identity": str(index + 1)}
            for track_id, index in enumerate(order, 1)
        ]
    write_table(directory / TRUTH_FILE, rows)


def _plan_tracks(track_count: int) -> Tracks:
    """Returns tracks that enter in turn and cross the frame, in alternating lanes and directions."""
    track_indices, steps = np.indices((track_count, FRAMES_PER_TRACK)).reshape(2, -1)
    lanes = track_indices % len(LANE_TOPS)
    progress = steps / (FRAMES_PER_TRACK - 1)
    lefts = (np.where(lanes, 1 - progress, progress) * (FRAME_WIDTH - WIDTH)).round()
    sizes = np.tile([WIDTH, HEIGHT], (len(steps), 1))
    boxes = np.column_stack([lefts + 1, np.take(LANE_TOPS, lanes) + 1, sizes])
    return Tracks(ENTRY_INTERVAL * track_indices + steps + 1, track_indices + 1, boxes, np.ones(len(steps)))


def _write_video(file: Path, tracks: Tracks, persons: list[Person], rng: np.random.Generator) -> None:
    import av

    camera = Camera.sample(rng, is_infrared=False)
    background = tuple((camera.ground_color * camera.channel_gains).astype(int))
    with av.open(str(file.absolute()), "w") as container:
        stream = container.add_stream("mpeg4", FRAME_RATE, width=FRAME_WIDTH, height=FRAME_HEIGHT, bit_rate=2_000_000)
        for frame in range(1, tracks.frames.max() + 1):
            image = Image.new("RGB", (FRAME_WIDTH, FRAME_HEIGHT), background)
            visible = tracks[tracks.frames == frame]
            for track_id, (left, top, _, _) in zip(visible.ids, visible.boxes.astype(int).tolist()):
                image.paste(render_tracklet(persons[track_id - 1], camera, rng)[0], (left - 1, top - 1))
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
