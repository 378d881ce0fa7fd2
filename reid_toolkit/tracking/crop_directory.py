"""The directory that `reid crop` writes: crops.csv, and for each camera a directory of crops with all its boxes."""

import re
import shutil
from pathlib import Path

from filelock import FileLock

from reid_toolkit.data.annotations import is_placeholder
from reid_toolkit.data.manifest import COLUMN_ALIASES, DIRECTORY_TABLE
from reid_toolkit.errors import require
from reid_toolkit.storage.table import read_table, write_table

TRACKS_FILE = "tracks.txt"
MAX_FILE_NAME_LENGTH = 200

type Row = dict[str, str]


def encode_camera_name(camera: str) -> str:
    """Returns a file name for `camera` that no other camera has, and that cannot leave its directory."""
    return re.sub(r"[^\w-]", lambda match: "".join(f"%{byte:02X}" for byte in match[0].encode()), camera)


def check_new_camera(directory: Path, camera: str, replace: bool) -> list[Row]:
    """Raises `UserError` unless `camera` can be added to `directory`, and returns the other cameras' rows.

    With `replace`, `camera` may be one that `reid crop` has added before.
    """
    require(
        camera and camera == camera.strip() and camera.isprintable() and not is_placeholder(camera),
        f"--camera must be a printable name without surrounding spaces that does not mean unknown, got '{camera}'.",
    )
    name = encode_camera_name(camera)
    require(len(name.encode()) <= MAX_FILE_NAME_LENGTH, f"--camera is too long for a file name: '{camera[:40]}...'.")
    require(directory.is_dir() or not directory.exists(), f"The output {directory} is a file. Pass a directory.")
    table_file = directory / DIRECTORY_TABLE
    rows = read_table(table_file, allow_empty=True, aliases=COLUMN_ALIASES).rows if table_file.exists() else []
    other_rows = [row for row in rows if row.get("camera") != camera]
    require(
        replace or len(other_rows) == len(rows),
        f"{table_file} already has the camera '{camera}'. Choose another --camera, or pass --replace to discard "
        "that camera's crops and any labels on them.",
    )
    require(
        not (directory / name).exists() or (replace and (directory / name / TRACKS_FILE).is_file()),
        f"{directory / name} already exists. Choose another --camera or output directory, or move it away.",
    )
    return other_rows


def add_camera(directory: Path, camera: str, staging_directory: Path, rows: list[Row], replace: bool) -> None:
    """Moves `staging_directory` into `directory` as the crops of `camera`, and adds its `rows` to crops.csv.

    Other rows and the user's own columns are kept. Several processes may add cameras at once.
    """
    with FileLock(directory / f".{DIRECTORY_TABLE}.lock"):
        other_rows = check_new_camera(directory, camera, replace)
        camera_directory = directory / encode_camera_name(camera)
        if camera_directory.exists():
            shutil.rmtree(camera_directory)
        staging_directory.rename(camera_directory)
        empty_row = dict.fromkeys([*(other_rows[0] if other_rows else ()), *rows[0]], "")
        write_table(directory / DIRECTORY_TABLE, [empty_row | row for row in other_rows + rows])
