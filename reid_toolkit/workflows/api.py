"""Training from Python."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from reid_toolkit.workflows.configure import load_training_config
from reid_toolkit.workflows.run import Run
from reid_toolkit.workflows.train import train as train_from_config


def train(
    config_file: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    resume: bool = False,
    user_dir: str | Path | None = None,
) -> Run:
    """Trains a model, as `reid train` does, and returns the finished run.

    Args:
        config_file: A YAML file, or the name of a shipped config such as `custom.yaml`.
        overrides: Config values by dotted key, such as `{"DATA.ROOT": "crops.csv", "SOLVER.EPOCHS": 5}`.
        resume: Whether to continue the run in `OUTPUT_DIR`. A finished run is returned as it is.
        user_dir: A directory whose `*.py` files are imported to register components.

    Raises:
        UserError: If the config or the data is invalid, or `OUTPUT_DIR` holds another run.
        Interrupted: On SIGINT or SIGTERM, after saving a checkpoint.
    """
    file = str(config_file) if config_file else None
    user_directory = str(user_dir) if user_dir else None
    config = load_training_config(file, overrides or {}, user_directory, resume)
    output_directory = train_from_config(config, resume, user_directory)
    return Run(str(output_directory.absolute()), ["DEVICE", config.DEVICE], user_directory)
