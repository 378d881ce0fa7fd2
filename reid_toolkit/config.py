"""Builds a yacs config. Precedence, lowest first: defaults, `_BASE_` files in order, the file, overrides."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from yacs.config import CfgNode as Config

from reid_toolkit.defaults import KEYS
from reid_toolkit.errors import UserError, make_unknown_name_error, require
from reid_toolkit.foreign_keys import check_no_foreign_settings
from reid_toolkit.options import NonNegativeFloat, Option, convert_value
from reid_toolkit.registry import ASSIGNERS, BACKBONES, DATASETS, LOSSES, TASKS, import_user_dir
from reid_toolkit.storage.files import get_package_resource, read_text

PACKAGED_CONFIGS = get_package_resource("configs")
MAX_FILES = 32  # one config and its bases
MAX_BYTES = 1 << 20
MAX_NESTING = 5  # deeper than any key here, so that fast-reid's keys reach their hints
LOSS_WEIGHT = Option(NonNegativeFloat, 1.0, "Multiplies this loss in the total.")

# The sections that hold components' options, each with its registry and selecting key. Quickest to import first.
COMPONENTS = {
    "DATA": (DATASETS, "DATA.NAME"),
    "ASSIGNER": (ASSIGNERS, "ASSIGNER.NAME"),
    "LOSS": (LOSSES, "LOSS.NAMES"),
    "MODEL": (BACKBONES, "MODEL.BACKBONE"),
    "TASK": (TASKS, "TASK.NAME"),
}

type Settings = dict[str, Any]  # dotted keys, with values that may still be text
type Overrides = Sequence[str] | Mapping[str, Any]  # KEY VALUE arguments, or a mapping of dotted or nested keys


def load_config(
    file: str | Path | None = None,
    overrides: Overrides = (),
    user_dir: str | Path | None = None,
    defaults: Mapping[str, Any] | None = None,
    sections: Sequence[str] = tuple(COMPONENTS),
) -> Config:
    """Returns a frozen config with typed values.

    Args:
        file: A YAML file, or the name of a shipped config.
        overrides: Settings that take precedence over `file`.
        user_dir: A directory whose *.py files are imported to register components.
        defaults: Settings that replace the built-in defaults.
        sections: The sections whose components are imported and given their options.
    """
    layers = [*read_layers(file), parse_overrides(overrides)]
    explicit_settings = merge_layers(layers)
    settings = {**(defaults or {}), **explicit_settings, **infer_dataset_name(explicit_settings)}
    check_no_foreign_settings(settings)
    # Shared keys come first, so that an error in them is reported before any component imports torch.
    values = _convert_settings({key: value for key, value in settings.items() if not get_component_name(key)}, KEYS)
    if "DATA" in sections:
        _check_data_root_is_used(values, layers)
    if user_dir:
        import_user_dir(user_dir)
    for section in sections:
        section_settings = {
            key: value for key, value in settings.items() if key.startswith(f"{section}.") and get_component_name(key)
        }
        values |= _convert_settings(section_settings, _get_section_options(section, values, section_settings))
    return make_config(values)


def make_config(values: Settings) -> Config:
    """Returns the frozen config that has the typed `values` under their dotted keys."""
    config = Config(_nest_values(values))
    config.freeze()
    return config


def parse_overrides(overrides: Overrides) -> Settings:
    """Returns `overrides` by dotted key."""
    if isinstance(overrides, Mapping):
        return dict(flatten_config(overrides))
    keys = overrides[::2]
    for key in keys:
        require("=" not in key, f"Write '{key}' as two arguments: {key.replace('=', ' ', 1)}")
    if len(overrides) % 2:
        raise UserError(f"Overrides come in KEY VALUE pairs, got an odd number of arguments: '{' '.join(overrides)}'.")
    return dict(zip(keys, overrides[1::2]))


def read_layers(file: str | Path | None) -> list[Settings]:
    """Returns the settings of each `_BASE_` of `file`, then of `file` itself, in ascending precedence."""
    layers = []
    file_count = 0

    def read_file(path: Path, include_chain: tuple[Path, ...]) -> None:
        nonlocal file_count
        file_count += 1
        require(path not in include_chain, f"_BASE_ forms a cycle: {' -> '.join(map(str, (*include_chain, path)))}.")
        require(file_count <= MAX_FILES, f"{file} inherits from more than {MAX_FILES} files. Merge some.")
        settings = _read_own_settings(path)
        bases = settings.pop("_BASE_", [])
        for base in bases if isinstance(bases, list) else [bases]:
            read_file(find_config(str(base), path.parent), (*include_chain, path))
        layers.append(settings)

    if file:
        read_file(find_config(str(file)), ())
    return layers


def merge_layers(layers: Sequence[Settings]) -> Settings:
    """Returns the union of `layers`, in which later ones take precedence."""
    return {key: value for layer in layers for key, value in layer.items()}


def read_settings(file: str | Path) -> Settings:
    """Returns the settings of `file`, merged over those of its `_BASE_` files."""
    return merge_layers(read_layers(file))


def infer_dataset_name(settings: Settings) -> Settings:
    """Returns DATA.NAME `custom` if `settings` names no dataset and its DATA.ROOT is a file, and otherwise nothing."""
    root = Path(str(settings.get("DATA.ROOT") or "")).expanduser()
    if "DATA.NAME" not in settings and (root.suffix.lower() == ".csv" or root.is_file()):
        return {"DATA.NAME": "custom"}
    return {}


def _check_data_root_is_used(values: Settings, layers: Sequence[Settings]) -> None:
    """Rejects a DATA.ROOT that the synthetic dataset would ignore, unless one layer sets both keys."""
    root_layers = [layer for layer in layers if "DATA.ROOT" in layer]
    if not values["DATA.ROOT"] or not root_layers or "DATA.NAME" in root_layers[-1]:
        return
    reads_other_datasets = values["DATA.ALSO_TRAIN"] or values["DATA.ALSO_TEST"] or values["TASK.NAME"] == "cyclegan"
    require(
        not values["DATA.NAME"].startswith("synthetic") or reads_other_datasets,
        f"DATA.ROOT is {values['DATA.ROOT']}, but DATA.NAME is {values['DATA.NAME']}, which reads no files. "
        "Set DATA.NAME custom for your own images, or a benchmark's name such as market1501.",
    )


def flatten_config(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields the dotted key, starting with `prefix`, and the value of each leaf of `tree`."""
    require(prefix.count(".") < MAX_NESTING, f"{prefix[:-1]} is nested deeper than any config key.")
    for name, value in tree.items():
        if isinstance(value, Mapping):
            yield from flatten_config(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def dump_yaml(config: Config) -> str:
    """Returns `config` as YAML that `load_config` reads back unchanged."""
    values = {key: list(value) if isinstance(value, tuple) else value for key, value in flatten_config(config)}
    return yaml.safe_dump(_nest_values(values), sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)


class _TextLoader(yaml.BaseLoader):
    """Leaves every value as text, for its key's type to convert. YAML's own rules read 007 as 7 and 1e-4 as text."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):  # nested aliases expand exponentially
            raise yaml.MarkedYAMLError(problem="aliases are not read; use _BASE_", problem_mark=self.get_mark())
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen_keys = set()
        for key, _ in node.value:
            if str(key.value) in seen_keys:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen_keys.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    """Returns the mapping in the YAML file `path`, with every scalar as text."""
    require(path.stat().st_size <= MAX_BYTES, f"{path} is over {MAX_BYTES >> 20} MiB, too large for a config.")
    # Text that was pasted from a web page has no-break spaces in its indentation and after its colons.
    text = re.sub(r"(?m)^[ \xa0]+|(?<=:)\xa0", lambda match: " " * len(match[0]), read_text(path))
    try:
        tree = yaml.load(text, _TextLoader) or {}
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(f"{path}, line {line}: {error.problem}. YAML is KEY: VALUE, indented with spaces.") from None
    except (yaml.YAMLError, RecursionError):
        raise UserError(f"{path} is not a YAML config in UTF-8.") from None
    require(isinstance(tree, dict), f"{path} must hold KEY: VALUE lines.")
    return tree


def _read_own_settings(path: Path) -> Settings:
    tree = read_yaml(path)
    empty_sections = {key for key, value in tree.items() if value == "" and key not in KEYS}
    return {key: value for key, value in flatten_config(tree) if key not in empty_sections}


def find_config(name: str, base_directory: Path = Path()) -> Path:
    """Returns the config file `name`, relative to `base_directory` or else to the shipped configs."""
    for directory in (base_directory, PACKAGED_CONFIGS, PACKAGED_CONFIGS.parent):
        path = directory / Path(name.replace("\\", "/")).expanduser()
        if path.is_file():
            return path.resolve()
    shipped_names = (path.relative_to(PACKAGED_CONFIGS).as_posix() for path in PACKAGED_CONFIGS.rglob("*.yaml"))
    raise make_unknown_name_error("config file", name, shipped_names)


def get_component_name(key: str) -> str:
    """Returns "dpis" for the `key` ASSIGNER.dpis.eps, and "" for a shared key."""
    section, *names = key.split(".")
    return names[0] if section in COMPONENTS and len(names) == 2 else ""


def get_component_options(section: str, name: str) -> dict[str, Option]:
    """Returns the options of the component `name` of `section`, by dotted key."""
    registry, _ = COMPONENTS[section]
    options = registry.options(name)
    if section == "LOSS":
        options = {"weight": LOSS_WEIGHT} | options
    return {f"{section}.{name}.{option_name}": option for option_name, option in options.items()}


def get_option(key: str) -> Option:
    """Returns the declaration of a shared or component `key`."""
    if key in KEYS:
        return KEYS[key]
    return get_component_options(key.partition(".")[0], get_component_name(key))[key]


def _get_section_options(section: str, values: Settings, section_settings: Settings) -> dict[str, Option]:
    """Returns the options of the components that `values` selects, and of those that `section_settings` mentions."""
    registry, selecting_key = COMPONENTS[section]
    selected_names = values[selecting_key] if section == "LOSS" else [values[selecting_key]]
    if section == "MODEL":  # any other name is timm's, and has no options
        selected_names = [name for name in selected_names if name in registry.names()]
    options: dict[str, Option] = {}
    for name in dict.fromkeys([*selected_names, *map(get_component_name, section_settings)]):
        options |= get_component_options(section, name)
    return options


def _convert_settings(settings: Settings, options: Mapping[str, Option]) -> Settings:
    for key in settings:
        if key not in options:
            raise make_unknown_name_error("config key", key, options)
    return {
        key: convert_value(key, settings[key], option.annotation) if key in settings else option.default
        for key, option in options.items()
    }


def _nest_values(values: Settings) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in values.items():
        *parents, name = key.split(".")
        node = tree
        for parent in parents:
            node = node.setdefault(parent, {})
        node[name] = value
    return tree
