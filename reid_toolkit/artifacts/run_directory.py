"""A run's output directory: locked by one process at a time, and never overwritten."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from reid_toolkit.config import Config, dump_yaml, flatten_config, get_component_name, get_option, make_config
from reid_toolkit.console import log_message
from reid_toolkit.errors import UserError, require
from reid_toolkit.storage.files import read_text, write_text
from reid_toolkit.storage.outputs import keep_backup

CONFIG_FILE = "config.yaml"
CHECKPOINT_FILE = "checkpoint.pt"
PSEUDO_LABELS_FILE = "pseudo_labels.csv"
RESULTS_FILE = "results.json"  # the last file that a tested run or a generator writes
FINISHED_MARKER = ".finished"  # the last file of any other run
WEIGHTS_FILES = ("model.safetensors", "generator.safetensors")
RUN_FILES = (
    CONFIG_FILE,
    RESULTS_FILE,
    CHECKPOINT_FILE,
    *WEIGHTS_FILES,
    "metrics.jsonl",
    PSEUDO_LABELS_FILE,
    "generated.h5",
    "split.json",
    "inputs.json",
    "features.h5",
    "training_features.h5",
    "assigner.h5",
    "samples/epoch_001.png",
)
PATH_KEYS = (
    "DATA.ROOT",
    "DATA.SPLIT_FILE",
    "DATA.CONSTRAINTS_FILE",
    "DATA.D_IMAGES",
    "DATA.C_IMAGES",
    "MODEL.WEIGHTS",
    "MODEL.PRETRAINED_FILE",
    "GENERATE.QUALITY_ENCODER",
)


def check_unused(output_directory: str, hint: str = "Choose another OUTPUT_DIR") -> None:
    """Raises UserError, ending in `hint`, if `output_directory` contains a run's files. "" is always unused."""
    if not output_directory:
        return
    directory = Path(output_directory).expanduser()
    for path in (directory, *directory.parents):
        require(not path.is_file(), f"OUTPUT_DIR is {directory}, but {path} is a file. Choose a directory.")
    existing_names = [name for name in RUN_FILES if (directory / name).exists()]
    require(not existing_names, f"OUTPUT_DIR {directory} already holds a run ({', '.join(existing_names)}). {hint}.")


def check_has_run(output_directory: str) -> None:
    """Raises UserError unless `output_directory` contains a run to resume."""
    require(
        output_directory,
        f"--resume requires OUTPUT_DIR, which is empty. Set it to the run directory that contains {CHECKPOINT_FILE}.",
    )
    directory = Path(output_directory).expanduser()
    require((directory / CONFIG_FILE).is_file(), f"There is no run to resume in {directory}: it has no {CONFIG_FILE}.")


def is_finished(directory: Path) -> bool:
    """Returns whether the run in `directory` has written all of its outputs."""
    return (directory / RESULTS_FILE).exists() or (directory / FINISHED_MARKER).exists()


def mark_finished(directory: Path) -> None:
    """Makes `is_finished` true for `directory`."""
    if not is_finished(directory):
        (directory / FINISHED_MARKER).touch()


@contextmanager
def lock_output_directory(output_directory: str, name: str) -> Iterator[Path]:
    """Creates and locks `output_directory` or, if that is "", a new directory `runs/DATE_name`, and yields it."""
    directory = Path(output_directory).expanduser() if output_directory else _create_dated_directory(name)
    directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(directory / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise UserError(f"Another run is writing to {directory}. Wait for it, or choose another OUTPUT_DIR.") from None
    try:
        yield directory
    finally:
        lock.release()


def save_config(directory: Path, config: Config) -> None:
    """Writes `config` into `directory` with absolute input paths, so that it works from any working directory."""
    values = dict(flatten_config(config))
    values |= {key: make_absolute(str(path)) for key, path in find_input_paths(config).items()}
    values["OUTPUT_DIR"] = str(directory)
    file = directory / CONFIG_FILE
    text = dump_yaml(make_config(values))
    if file.exists() and read_text(file) != text:
        log_message(f"{file} now has the settings of this command. The previous one is {keep_backup(file).name}.")
    write_text(file, text)


def find_input_paths(config: Config) -> dict[str, Path]:
    """Returns the existing paths in `config`, by key: PATH_KEYS, and component options that name a file or a run."""
    paths = {}
    for key, value in flatten_config(config):
        if not (value and isinstance(value, str) and _exists(value)):
            continue
        path = Path(value).expanduser()
        is_file_or_run = path.is_file() or any((path / name).is_file() for name in WEIGHTS_FILES)
        is_path_option = is_file_or_run and get_component_name(key) and get_option(key).annotation in (str, str | None)
        if key in PATH_KEYS or is_path_option:
            paths[key] = path
    return paths


def make_absolute(location: str) -> str:
    """Returns `location` as an absolute path if it exists, and unchanged if it is a URL, a zoo name or ""."""
    return str(Path(location).expanduser().absolute()) if location and _exists(location) else location


def _exists(location: str) -> bool:
    return os.path.exists(os.path.expanduser(location))  # noqa: PTH110, PTH111 (pathlib raises for arbitrary text)


def _create_dated_directory(name: str) -> Path:
    stem = f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{name}"
    for attempt in count(1):
        directory = Path("runs") / (stem if attempt == 1 else f"{stem}_{attempt}")
        try:
            directory.mkdir(parents=True)
        except FileExistsError:
            continue
        return directory
    raise AssertionError
