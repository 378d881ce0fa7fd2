"""`reid crop`: cuts a tracker's boxes out of its video."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from reid_toolkit.console import escape_text


def add_arguments(parser: ArgumentParser) -> None:
    """Adds the command's arguments to `parser`."""
    parser.add_argument("tracks", type=Path, help="a MOTChallenge text file, or a directory of ultralytics labels")
    parser.add_argument("--video", type=Path, required=True, help="the tracked video, or a directory of its frames")
    parser.add_argument("--camera", required=True, metavar="NAME", help="a different name for each video")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="created, or extended")
    parser.add_argument("--crops-per-track", type=int, default=8, metavar="N", help="at most. Default: %(default)s")
    parser.add_argument("--class", type=int, dest="class_id", metavar="N", help="the class to keep. Default: person")
    parser.add_argument(
        "--first-frame", type=int, choices=[0, 1], help="the first frame's number. Default: 0 if it occurs, else 1"
    )
    parser.add_argument("--replace", action="store_true", help="discard this camera's existing crops and rows")


def run(arguments: Namespace) -> None:
    """Crops one camera's tracks, and prints a summary."""
    from reid_toolkit.workflows.crop import crop_tracks

    summary = crop_tracks(
        arguments.tracks,
        arguments.video,
        arguments.camera,
        arguments.output,
        arguments.crops_per_track,
        arguments.class_id,
        arguments.first_frame,
        arguments.replace,
    )
    print(
        f"Added {summary.crop_count:,} crops of {summary.tracklet_count:,} tracklets "
        f"to {escape_text(summary.table_file)}."
    )
