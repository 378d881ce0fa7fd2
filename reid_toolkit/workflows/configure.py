"""Builds each workflow's config, including the settings stored in MODEL.WEIGHTS. Only reading those imports torch.

Stored settings enter at the layer that names the weights. They override the layers before it, and yield to keys in
that layer and after it. A saved config sets every key beside MODEL.WEIGHTS, so it reproduces its run.
"""

from collections.abc import Sequence
from pathlib import Path

from reid_toolkit.artifacts.run_directory import CHECKPOINT_FILE, CONFIG_FILE, make_absolute
from reid_toolkit.config import (
    Config,
    Overrides,
    Settings,
    infer_dataset_name,
    load_config,
    merge_layers,
    parse_overrides,
    read_layers,
    read_settings,
)
from reid_toolkit.errors import require

WEIGHTS_HINT = "MODEL.WEIGHTS <file, run directory or zoo name>"


def load_training_config(
    file: str | None, overrides: Overrides, user_dir: str | None = None, resume: bool = False
) -> Config:
    """Returns the config for training from `file` and `overrides`, with the components of `user_dir`.

    With `resume`, `file` defaults to the config saved in OUTPUT_DIR, and OUTPUT_DIR to the directory of a saved config.
    """
    cli_overrides = parse_overrides(overrides)
    if resume:
        file, cli_overrides = _locate_saved_run(file, cli_overrides)
    source = load_config(file, cli_overrides, sections=()).MODEL.WEIGHTS
    architecture, _ = _read_stored_settings(source)
    return load_config(file, _insert_stored_settings(architecture, source, file, cli_overrides), user_dir)


def load_testing_config(file: str | None, overrides: Overrides, user_dir: str | None = None) -> Config:
    """Returns the config for testing MODEL.WEIGHTS. With no `file`, they are tested as at the end of their training."""
    cli_overrides = parse_overrides(overrides)
    shared_config = load_config(file, cli_overrides, sections=())
    source = shared_config.MODEL.WEIGHTS
    require(source, f"Say what to test: {WEIGHTS_HINT}.")
    architecture, defaults = _read_stored_settings(source)
    require(
        architecture or file or "MODEL.BACKBONE" in cli_overrides,
        f"{source} does not describe its architecture. Pass --config-file with its MODEL and INPUT keys.",
    )
    settings = _insert_stored_settings(architecture, source, file, cli_overrides)
    if (Path(shared_config.OUTPUT_DIR) / CONFIG_FILE).exists():  # a saved config names its training run's directory
        settings.setdefault("OUTPUT_DIR", "")
    is_dataset_named = file or "DATA.NAME" in cli_overrides or infer_dataset_name(cli_overrides)
    if is_dataset_named and defaults.get("DATA.NAME") != shared_config.DATA.NAME:
        defaults = {key: value for key, value in defaults.items() if not key.startswith("DATA.")}
    return load_config(file, settings, user_dir, defaults, sections=("DATA", "MODEL"))


def load_follow_up_config(
    file: str | None, overrides: Overrides, user_dir: str | None = None, sections: Sequence[str] = ("DATA", "MODEL")
) -> Config:
    """Returns the config for applying MODEL.WEIGHTS to their own data. `file` defaults to their run's saved config."""
    cli_overrides = parse_overrides(overrides)
    source = load_config(file, cli_overrides, sections=()).MODEL.WEIGHTS
    require(source or file, f"Say which model to use: {WEIGHTS_HINT}, or --config-file.")
    saved_file = Path(source).expanduser() / CONFIG_FILE
    if not file and saved_file.exists():
        file = str(saved_file)
    architecture, defaults = _read_stored_settings(source)
    settings = _insert_stored_settings(architecture, source, file, cli_overrides)
    return load_config(file, settings, user_dir, defaults, sections)


def load_generating_config(
    file: str | None, overrides: Overrides, user_dir: str | None = None, resume: bool = False
) -> Config:
    """Returns the config for training a generator, or for sampling from the one in MODEL.WEIGHTS."""
    settings = parse_overrides(overrides)
    if resume:
        file, settings = _locate_saved_run(file, settings)
    if source := load_config(file, settings, sections=()).MODEL.WEIGHTS:
        from reid_toolkit.zoo.generator import read_generator_settings

        settings = _insert_stored_settings(read_generator_settings(source), source, file, settings)
        settings.setdefault("OUTPUT_DIR", "")  # the file's may be that of the generator's training run
    config = load_config(file, settings, user_dir)
    require(config.TASK.NAME != "reid", "Pass a generator's --config-file, such as gan/dcgan_market1501.yaml.")
    return config


def _locate_saved_run(file: str | None, cli_overrides: Settings) -> tuple[str | None, Settings]:
    if "OUTPUT_DIR" in cli_overrides:
        saved_file = Path(cli_overrides["OUTPUT_DIR"]).expanduser() / CONFIG_FILE
        if not file and saved_file.is_file():
            return str(saved_file), cli_overrides
    elif file and Path(file).name == CONFIG_FILE and Path(file).with_name(CHECKPOINT_FILE).is_file():
        return file, cli_overrides | {"OUTPUT_DIR": str(Path(file).parent)}  # the run may have been moved or copied
    return file, cli_overrides


def _insert_stored_settings(stored: Settings, source: str, file: str | None, cli_overrides: Settings) -> Settings:
    """Returns `cli_overrides` over those of the settings `stored` in `source` that take precedence over `file`."""
    layers = read_layers(file)
    names_source = [make_absolute(str(layer.get("MODEL.WEIGHTS", ""))) == make_absolute(source) for layer in layers]
    first_index = names_source.index(True) if any(names_source) else len(layers)
    later_settings = merge_layers(layers[first_index:])
    return {key: value for key, value in stored.items() if key not in later_settings} | cli_overrides


def _read_stored_settings(source: str) -> tuple[Settings, Settings]:
    """Returns the architecture stored in the weights `source`, and the settings of their test with its DATA.ROOT."""
    if not source:
        return {}, {}

    from reid_toolkit.deploy.onnx_file import is_onnx_file, read_onnx_card
    from reid_toolkit.zoo.weights import find_weights, read_card

    weights_file = find_weights(source)
    card = read_onnx_card(weights_file) if is_onnx_file(weights_file) else read_card(weights_file)
    if card is None:
        return {}, {}
    saved_file = weights_file.with_name(CONFIG_FILE)
    root = read_settings(saved_file).get("DATA.ROOT", "") if saved_file.exists() else ""
    return card.architecture.as_settings(), card.settings | {"DATA.ROOT": root}
