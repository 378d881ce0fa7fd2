"""The rule for whether a saved run is still valid, shared by --resume and sweeps.

A run is valid while its settings, the content of its inputs and its user code are those that it was started with.
Inputs are compared by digest, so they may move. Where either side has no digest, their paths are compared instead.
"""

import os
from pathlib import Path

from reid_toolkit.artifacts import pseudo_labels, run_directory
from reid_toolkit.artifacts.run_directory import CHECKPOINT_FILE, CONFIG_FILE
from reid_toolkit.config import Config, Settings, flatten_config, get_option, load_config, make_config, read_settings
from reid_toolkit.console import log_message
from reid_toolkit.workflows.input_digests import DATASET_KEY, Digests, load_input_digests
from reid_toolkit.zoo.provenance import read_dataset_for_model

# Prefixes of the keys that choose where and how fast a run executes, and not its result.
EXECUTION_KEYS = ("OUTPUT_DIR", "DEVICE", "COMPILE", "CUDA_GRAPH", "TEST.BATCH_SIZE", "TEST.VALIDATE_EVERY_EPOCHS")
# These may also change before a run has finished. Its checkpoint verifies the training images and labels.
RESUMABLE_KEYS = ("TEST.", "DATA.ROOT", "DATA.SPLIT_FILE", "MODEL.PRETRAINED_FILE")


def is_run_finished(config: Config) -> bool:
    """Returns whether the run saved in OUTPUT_DIR has finished."""
    directory = Path(config.OUTPUT_DIR).expanduser()
    if run_directory.is_finished(directory):
        return True
    # Release 0.1 left no marker: a run without a test ended with its pseudo-labels.
    if not (directory / pseudo_labels.FILE_NAME).exists():
        return False
    if not load_config(directory / CONFIG_FILE).TEST.AFTER_TRAINING:
        return True
    return not read_dataset_for_model(config).evaluation_splits


def list_changes(config: Config, digests: Digests) -> list[str]:
    """Describes each difference between the run saved in OUTPUT_DIR and `config`, whose inputs have `digests`."""
    directory = Path(config.OUTPUT_DIR).expanduser()
    is_finished = is_run_finished(config)
    saved_digests = load_input_digests(directory)
    digested_names = [name for name in digests if name in saved_digests]
    ignored_keys = EXECUTION_KEYS if is_finished else EXECUTION_KEYS + RESUMABLE_KEYS

    saved_values = dict(flatten_config(load_config(directory / CONFIG_FILE)))
    values = dict(flatten_config(config))
    if not is_finished:
        values |= _get_added_defaults(config)
    changes = []
    for key in saved_values | values:
        if key in digested_names or key.startswith(ignored_keys):
            continue
        saved_value = saved_values[key] if key in saved_values else get_option(key).default
        value = values[key] if key in values else get_option(key).default
        if not _is_same_value(saved_value, value):
            changes.append(f"{key} was {_format_value(saved_value)} and is now {_format_value(value)}")

    # A run that failed before its first checkpoint starts again, so its code and data may have been fixed since.
    if is_finished or (directory / CHECKPOINT_FILE).exists():
        changes += [_describe_input_change(name) for name in digested_names if digests[name] != saved_digests[name]]
    return changes


def restore_added_defaults(config: Config) -> Config:
    """Returns `config` with the keys that are newer than the run in OUTPUT_DIR at their defaults, as it was trained."""
    defaults = _get_added_defaults(config)
    for key, default in defaults.items():
        log_message(f"This run was started before {key} existed, so it continues with {_format_value(default)}.")
    return make_config(dict(flatten_config(config)) | defaults)


def _get_added_defaults(config: Config) -> Settings:
    """Returns the default of each key that the saved config predates, and that `config` sets to another value."""
    saved_file = Path(config.OUTPUT_DIR).expanduser() / CONFIG_FILE
    added_keys = dict(flatten_config(load_config(saved_file))).keys() - read_settings(saved_file).keys()
    return {
        key: get_option(key).default
        for key, value in flatten_config(config)
        if key in added_keys and not key.startswith(EXECUTION_KEYS + RESUMABLE_KEYS)
        if value != get_option(key).default
    }


def _is_same_value(saved_value: object, value: object) -> bool:
    """A saved config has absolute paths, which may no longer exist."""
    if value and isinstance(value, str) and saved_value != value:
        return saved_value == str(Path(os.path.expanduser(value)).absolute())  # noqa: PTH111 (pathlib's may raise)
    return saved_value == value


def _describe_input_change(name: str) -> str:
    if name == DATASET_KEY:
        return "the dataset's images or labels have changed"
    return f"the content of {name} has changed"


def _format_value(value: object) -> str:
    return '""' if value == "" else str(value)
