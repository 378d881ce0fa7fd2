"""inputs.json: content digests of the data, files and user code that a run was trained from."""

import ast
import hashlib
import inspect
import json
import os
import textwrap
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from reid_toolkit.artifacts.run_directory import WEIGHTS_FILES, find_input_paths
from reid_toolkit.config import COMPONENTS, Config, flatten_config
from reid_toolkit.data.images import generated
from reid_toolkit.data.layout import list_images_recursively
from reid_toolkit.data.loading import read_dataset, read_named_dataset
from reid_toolkit.data.manifest import list_rejections
from reid_toolkit.data.samples import Samples
from reid_toolkit.errors import UserError
from reid_toolkit.registry import is_built_in, list_user_files
from reid_toolkit.storage.files import (
    compute_file_digest,
    get_cache_directory,
    get_file_signature,
    read_json,
    write_json,
    write_text,
)
from reid_toolkit.zoo.provenance import read_dataset_for_model
from reid_toolkit.zoo.weights import find_weights

FORMAT_VERSION = 1
FILE_NAME = "inputs.json"
DATASET_KEY = "DATA.ROOT"
WEIGHTS_KEY = "MODEL.WEIGHTS"
MAX_CACHED_DIGESTS = 1024
SAMPLE_COLUMNS = ("identity", "camera", "modality", "tracklet", "frame")

type Digests = dict[str, str]  # by config key, user file name or component


def compute_input_digests(config: Config, user_dir: str | None, dataset_cache: Digests | None = None) -> Digests:
    """Returns the digests of the inputs of `config`. They do not depend on where the inputs are stored.

    Args:
        config: A training config. Inputs that are not present on this machine are omitted.
        user_dir: The directory of the user's components.
        dataset_cache: Shared between calls, so that a sweep reads each dataset once.
    """
    paths = find_input_paths(config)
    if config.MODEL.WEIGHTS and WEIGHTS_KEY not in paths:  # a zoo name or URL, whose file may have been updated
        paths[WEIGHTS_KEY] = find_weights(config.MODEL.WEIGHTS)
    digests = {key: _compute_path_digest(key, path) for key, path in paths.items() if key != DATASET_KEY}
    dataset_cache = {} if dataset_cache is None else dataset_cache
    cache_key = repr((config.DATA, config.TASK, config.MODEL.WEIGHTS))
    if cache_key not in dataset_cache:
        dataset_cache[cache_key] = _compute_dataset_digest(config)
    if dataset_cache[cache_key]:
        digests[DATASET_KEY] = dataset_cache[cache_key]
    return digests | _compute_code_digests(config, user_dir)


def save_input_digests(directory: Path, digests: Digests) -> None:
    """Writes `digests` into the run `directory`."""
    write_json(directory / FILE_NAME, {"format_version": FORMAT_VERSION, "digests": digests})


def load_input_digests(directory: Path) -> Digests:
    """Returns the digests saved in the run `directory`. A run of release 0.1 has none."""
    if not (directory / FILE_NAME).exists():
        return {}
    return read_json(directory / FILE_NAME, FORMAT_VERSION).get("digests", {})


def _hash_values(values: Any) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()


def _compute_dataset_digest(config: Config) -> str:
    """Covers the pixels and annotations of every image that the run reads. Returns "" if the data is not present."""
    try:
        dataset = read_dataset_for_model(config) if config.TASK.NAME == "reid" else read_dataset(config)
        source_tables = _read_translation_source(config)
    except UserError:
        if config.DATA.ROOT and Path(config.DATA.ROOT).expanduser().exists():  # present, and no longer valid
            raise
        return ""
    tables = [dataset.train]
    for split in dataset.evaluation_splits:
        tables += [split.query, *split.galleries]
    if dataset.pseudo_labeled:
        tables.append(dataset.train[dataset.has_input_label])
    tables += source_tables
    distinct_paths = dict.fromkeys(path for table in tables for path in table.image)
    index_by_path = {path: index for index, path in enumerate(distinct_paths)}
    table_digests = [
        _hash_values(
            [
                [index_by_path[path] for path in table.image],
                *(getattr(table, column).tolist() for column in SAMPLE_COLUMNS),
            ]
        )
        for table in tables
    ]
    rejections = [list(map(index_by_path.get, pair)) for pair in list_rejections(dataset.training_rows)]
    return _hash_values([table_digests, _compute_files_digest(index_by_path), *rejections])


def _read_translation_source(config: Config) -> list[Samples]:
    """Returns the images that a CycleGAN translates, or [] for any other task."""
    if config.TASK.NAME != "cyclegan":
        return []
    return [read_named_dataset(config, config.TASK.cyclegan.source).train]


def _compute_path_digest(key: str, path: Path) -> str:
    if path.is_file():
        return _compute_files_digest([path])
    for name in [generated.FILE_NAME] if key.startswith("DATA.") else WEIGHTS_FILES:
        if (path / name).is_file():
            return _compute_files_digest([path / name])
    return _compute_files_digest(list_images_recursively(path))


def _compute_files_digest(paths: Iterable[str | Path]) -> str:
    """Covers the content of `paths` in order. The result is cached for as long as the files' signatures hold."""
    signatures = [(str(path), get_file_signature(str(path))) for path in paths]
    cache_file = get_cache_directory() / "digests" / _hash_values([str(Path.cwd()), signatures])
    with suppress(FileNotFoundError):
        return cache_file.read_text()
    digest = _hash_values([compute_file_digest(path) if os.path.isfile(path) else "" for path, _ in signatures])  # noqa: PTH113
    write_text(cache_file, digest)
    _evict_cached_digests(cache_file.parent)
    return digest


def _evict_cached_digests(directory: Path) -> None:
    """Deletes all but the newest MAX_CACHED_DIGESTS files in `directory`."""
    with suppress(FileNotFoundError):  # another job is evicting
        files = sorted(directory.glob("[!.]*"), key=lambda file: file.stat().st_mtime_ns)
        for file in files[:-MAX_CACHED_DIGESTS]:
            file.unlink()


def _compute_code_digests(config: Config, user_dir: str | None) -> Digests:
    """Covers every module and package in `user_dir`, and each selected component that is defined elsewhere."""
    digests = {}
    if user_dir:
        directory = Path(user_dir).expanduser().resolve()
        package_files = [file for init in directory.glob("*/__init__.py") for file in init.parent.rglob("*.py")]
        for file in [*list_user_files(directory), *sorted(package_files)]:
            digests[file.relative_to(directory).as_posix()] = _hash_source(file.read_bytes())
    values = dict(flatten_config(config))
    for section, (registry, selecting_key) in COMPONENTS.items():
        selected_names = set(values[selecting_key]) if section == "LOSS" else {values[selecting_key]}
        if section == "ASSIGNER":
            selected_names |= {config.ASSIGNER.FOR_D_IMAGES, config.ASSIGNER.FOR_C_IMAGES}
        for name in sorted(selected_names & set(registry.names())):
            if not is_built_in(registry[name]):
                digests[f"the {registry.category} {name}"] = _hash_component(registry[name])
    return digests


def _hash_component(constructor: Callable[..., Any]) -> str:
    """Hashes a class method by method, because a notebook keeps the source of functions and not of classes."""
    members = vars(constructor).values() if inspect.isclass(constructor) else [constructor]
    source_digests = []
    for function in filter(inspect.isfunction, members):
        with suppress(OSError):  # generated methods, such as a dataclass's, have no source
            source_digests.append(_hash_source(f"if True:\n{textwrap.indent(inspect.getsource(function), ' ')}"))
    return _hash_values(source_digests)


def _hash_source(source: str | bytes) -> str:
    """Ignores comments and formatting."""
    try:
        return _hash_values(ast.unparse(ast.parse(source)))
    except SyntaxError:  # a module that is never imported, or a lambda's partial line
        return _hash_values(repr(source))
