"""Builds the shell commands that train or link on a review's files. They work in any directory."""

import json
import shlex
from itertools import count
from pathlib import Path

from reid_toolkit.artifacts.run_directory import CONFIG_FILE
from reid_toolkit.review.outputs import CONSTRAINTS_FILE, REVIEWED_FILE
from reid_toolkit.workflows.review import ReviewInput

ALL_LABELS = {"DATA.LABELED_RATIO": 1, "DATA.LABELED_BY": "image", "DATA.SPLIT_FILE": ""}


def build_commands(review_input: ReviewInput, has_constraints: bool, has_new_labels: bool) -> dict[str, str]:
    """Returns the commands by purpose. `has_new_labels` is whether any label differs from that in `review_input`."""
    directory = review_input.directory
    reviewed_file = str(directory / REVIEWED_FILE)
    constraints_file = str(directory / CONSTRAINTS_FILE) if has_constraints else ""
    commands = {}
    if links := review_input.links:
        links_file = _find_unused_path(review_input.source.with_suffix(""), ".csv")
        arguments = ["reid", "link", links.model, reviewed_file, "-o", links_file]
        if links.one_track_per_camera:
            arguments.append("--one-track-per-camera")
        if has_constraints:
            arguments += ["--constraints", constraints_file]
        commands["Link again"] = shlex.join(arguments)
        config_file = "custom.yaml"
        overrides = {"MODEL.WEIGHTS": links.model, "DATA.ROOT": reviewed_file}
    else:
        config_file = str(directory / CONFIG_FILE)
        overrides = _get_data_overrides(review_input, reviewed_file, has_new_labels)
    if has_constraints or review_input.settings.get("DATA.CONSTRAINTS_FILE"):
        overrides["DATA.CONSTRAINTS_FILE"] = constraints_file
    overrides["OUTPUT_DIR"] = _find_unused_path(directory / "run" if links else directory)
    arguments = [argument for override in overrides.items() for argument in override]
    return commands | {"Train": shlex.join(["reid", "train", "--config-file", config_file, *arguments])}


def _get_data_overrides(review_input: ReviewInput, reviewed_file: str, has_new_labels: bool) -> dict[str, str]:
    """A benchmark keeps its own reader, unless there are labels that only reviewed.csv can carry."""
    settings = review_input.settings
    overrides = {"DATA.ROOT": reviewed_file}
    if settings["DATA.NAME"] != "custom":
        if not has_new_labels and not any(row["identity"] == row["guess"] != "" for row in review_input.rows):
            return {}
        test_set = f"{settings['DATA.NAME']}={settings['DATA.ROOT']}".removesuffix("=")
        test_sets = json.dumps([test_set, *settings["DATA.ALSO_TEST"]], ensure_ascii=False)
        overrides |= {"DATA.NAME": "custom", "DATA.custom.test_share": "0", "DATA.ALSO_TEST": test_sets}
        if settings["DATA.VAL_IDENTITIES"]:
            overrides["DATA.VAL_IDENTITIES"] = "0"
        if settings["DATA.ALSO_TRAIN"]:
            overrides["DATA.ALSO_TRAIN"] = "[]"
    return overrides | {key: str(value) for key, value in ALL_LABELS.items() if settings[key] != value}


def _find_unused_path(stem: Path, suffix: str = "") -> str:
    paths = (f"{stem}_reviewed{f'_{number}' if number > 1 else ''}{suffix}" for number in count(1))
    return next(path for path in paths if not Path(path).exists())
