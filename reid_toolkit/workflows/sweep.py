"""A grid of runs from one YAML file: methods x settings x repeats. docs/figures.md describes the file."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from reid_toolkit.artifacts import run_directory
from reid_toolkit.config import Config, Settings, find_config, flatten_config, parse_overrides, read_yaml
from reid_toolkit.console import log_message
from reid_toolkit.errors import Interrupted, format_list, make_unknown_name_error, require
from reid_toolkit.evaluation import results
from reid_toolkit.evaluation.tables import DEFAULT_METRICS, Row
from reid_toolkit.workflows.configure import load_training_config
from reid_toolkit.workflows.parallel import train_all

SECTION_TYPES = {
    "METHODS": dict,
    "SET": dict,
    "GRID": dict,
    "REPEAT": dict,
    "PROTOCOLS": list,
    "METRICS": list,
    "LATEX_LABELS": dict,
    "PUBLISHED": list,
    "OUTPUT_DIR": str,
}
MAX_RUNS = 10_000


@dataclass(frozen=True)
class SweepRun:
    """One training run of a sweep."""

    method: str
    grid_point: dict[str, str]  # the value that each GRID key has in this run
    settings: Settings  # every key that the sweep sets, including CONFIG
    directory: Path

    @property
    def has_results(self) -> bool:
        return (self.directory / results.FILE_NAME).exists()


class Sweep:
    """A parsed sweep file.

    Args:
        name: The path of the file, or the name of a shipped one such as `sweeps/regdb_trials.yaml`.
        overrides: KEY VALUE words that apply to every run. OUTPUT_DIR is the directory that contains the runs.
        user_dir: The directory of the user's components.
    """

    def __init__(self, name: str, overrides: Sequence[str] = (), user_dir: str | None = None) -> None:
        self.file = find_config(name)
        self.user_dir = user_dir
        cli_overrides = parse_overrides(overrides)
        sections = self._read_sections()
        default_directory = sections.get("OUTPUT_DIR", f"runs/sweeps/{self.file.stem}")
        self.directory = Path(cli_overrides.pop("OUTPUT_DIR", default_directory)).expanduser()
        self.protocols: list[str] = sections.get("PROTOCOLS") or [""]
        self.metrics: list[str] = sections.get("METRICS") or list(DEFAULT_METRICS)
        self.published: list[dict[str, str]] = sections.get("PUBLISHED", [])
        self.latex_labels: dict[str, str] = sections.get("LATEX_LABELS", {})
        methods = {method: dict(flatten_config(settings or {})) for method, settings in sections["METHODS"].items()}
        self._check_table_keys(list(methods))
        self.runs = self._list_runs(methods, sections, cli_overrides)

    def _read_sections(self) -> dict[str, Any]:
        sections = {key: value for key, value in read_yaml(self.file).items() if value != ""}
        for key, value in sections.items():
            if key not in SECTION_TYPES:
                raise make_unknown_name_error("sweep key", key, SECTION_TYPES)
            expected_type = SECTION_TYPES[key]
            require(isinstance(value, expected_type), f"{self.file}: {key} must be a {expected_type.__name__}.")
        require(sections.get("METHODS"), f"{self.file} needs METHODS: a name for each row, with its CONFIG and keys.")
        for method, settings in sections["METHODS"].items():
            require(isinstance(settings or {}, dict), f"{self.file}: the method {method} must hold KEY: VALUE lines.")
        return sections

    def _check_table_keys(self, methods: list[str]) -> None:
        require(_is_text_list(self.protocols), f"{self.file}: PROTOCOLS must be a list of names.")
        require(_is_text_list(self.metrics), f"{self.file}: METRICS must be a list such as [rank1, mAP].")
        require(len(set(self.metrics)) == len(self.metrics), f"{self.file}: METRICS lists a metric twice.")
        for metric in self.metrics:
            if metric not in results.METRIC_HEADINGS:
                raise make_unknown_name_error("metric", metric, results.METRIC_HEADINGS)
        for entry in self.published:
            is_mapping = isinstance(entry, dict) and _is_text_list(list(entry.values()))
            require(
                is_mapping and {"method", "rank1", "mAP"} <= entry.keys(),
                f"{self.file}: each entry of PUBLISHED needs method, rank1 and mAP.",
            )
        row_names = methods + [entry["method"] for entry in self.published]
        for method, label in self.latex_labels.items():
            if method not in row_names:
                raise make_unknown_name_error("method in LATEX_LABELS", method, row_names)
            require(isinstance(label, str), f"{self.file}: put the LATEX_LABELS entry of {method} in single quotes.")

    def _list_runs(
        self, methods: dict[str, Settings], sections: dict[str, Any], cli_overrides: Settings
    ) -> list[SweepRun]:
        grid = self._read_axes(sections.get("GRID", {}), cli_overrides)
        axes = grid | self._read_axes(sections.get("REPEAT", {}), cli_overrides)
        run_count = len(methods) * math.prod(map(len, axes.values()))
        require(run_count <= MAX_RUNS, f"{self.file} has {run_count:,} runs, and the limit is {MAX_RUNS:,}.")
        shared_settings = dict(flatten_config(sections.get("SET", {})))

        # A method that sets an axis's key has one run in place of that axis.
        runs: dict[tuple[str, ...], SweepRun] = {}
        for (method, method_settings), axis_point in product(methods.items(), _iterate_points(axes)):
            settings = shared_settings | axis_point | method_settings | cli_overrides
            actual_point = {key: str(settings[key]) for key in axes}
            directory = self._get_run_directory(method, axis_point)  # release 0.1 ignored the method's value
            if not directory.exists():
                directory = self._get_run_directory(method, actual_point)
            grid_point = {key: actual_point[key] for key in grid}
            runs.setdefault((method, *actual_point.values()), SweepRun(method, grid_point, settings, directory))
        require(
            len({run.directory for run in runs.values()}) == len(runs),
            f"{self.file}: two runs would share a directory. Method names must differ in letters or digits.",
        )
        return list(runs.values())

    def _read_axes(self, section: dict[str, Any], cli_overrides: Settings) -> dict[str, list[str]]:
        """Returns the values of each key of `section`. A key in `cli_overrides` has that value only."""
        axes = {
            key: [cli_overrides[key]] if key in cli_overrides else values for key, values in flatten_config(section)
        }
        for key, values in axes.items():
            require(values and _is_text_list(values), f"{self.file}: {key} needs a list of values, such as [1, 2].")
        return axes

    def _get_run_directory(self, method: str, point: dict[str, str]) -> Path:
        parts = [method, *(f"{key.rpartition('.')[2]} {value}" for key, value in point.items())]
        slugs = (re.sub(r"[^\w.]+", "-", part.lower()).strip("-.") or "method" for part in parts)
        return self.directory / "_".join(slugs)

    def load_run_config(self, run: SweepRun) -> Config:
        """Returns the training config of `run`."""
        settings = run.settings | {"OUTPUT_DIR": str(run.directory), "TEST.AFTER_TRAINING": True}
        name = str(settings.pop("CONFIG", ""))
        for key, value in run.grid_point.items():
            name = name.replace(f"{{{key}}}", value)
        file = str(find_config(name, self.file.parent)) if name else None
        return load_training_config(file, settings, self.user_dir)

    def check_saved_runs(self) -> None:
        """Raises UserError if a run on disk was made from other settings, data or user code than the present ones."""
        saved_runs = [run for run in self.runs if (run.directory / run_directory.CONFIG_FILE).exists()]
        if not saved_runs:
            return

        from reid_toolkit.workflows.input_digests import compute_input_digests
        from reid_toolkit.workflows.staleness import list_changes

        dataset_cache: dict[str, str] = {}
        stale_runs = []
        for run in saved_runs:
            config = self.load_run_config(run)
            if changes := list_changes(config, compute_input_digests(config, self.user_dir, dataset_cache)):
                stale_runs.append(f"{run.directory}: {'; '.join(changes)}")
        require(
            not stale_runs,
            f"These runs were made with other settings, data or code:{format_list(stale_runs, 10)}\n"
            "Choose another OUTPUT_DIR, or delete their directories to train them again.",
        )

    def train(self, job_count: int = 1) -> list[str]:
        """Trains or resumes every unfinished run, `job_count` at a time. Returns one line per failed run."""
        configs = [self.load_run_config(run) for run in self.runs]
        self.check_saved_runs()
        unfinished_configs = []
        for run, config in zip(self.runs, configs):
            if run_directory.is_finished(run.directory):
                log_message(f"{run.directory.name}: already finished")
            else:
                unfinished_configs.append(config)
        try:
            return train_all(unfinished_configs, self.user_dir, job_count)
        except Interrupted:
            raise Interrupted("Stopped. The same command resumes the sweep.") from None

    def collect_rows(self) -> list[Row]:
        """Returns one table row per method and grid point, from the results on disk and the PUBLISHED entries."""
        rows: dict[tuple[str, ...], Row] = {}
        for run in self.runs:
            row = rows.setdefault((run.method, *run.grid_point.values()), Row(run.method, run.grid_point))
            if run.has_results:
                row.results.append(results.load_results(run.directory))
        grid_points = {tuple(run.grid_point.values()): run.grid_point for run in self.runs}
        for entry, grid_point in product(self.published, grid_points.values()):
            if all(entry.get(key, value) == value for key, value in grid_point.items()):
                method = entry["method"]
                row = rows.setdefault((method, *grid_point.values()), Row(method, grid_point, is_published_only=True))
                row.published[entry.get("protocol", self.protocols[0])] = entry["rank1"], entry["mAP"]
        return list(rows.values())


def _is_text_list(values: Any) -> bool:
    return isinstance(values, list) and all(isinstance(value, str) for value in values)


def _iterate_points(axes: dict[str, list[str]]) -> Iterator[dict[str, str]]:
    return (dict(zip(axes, values)) for values in product(*axes.values()))
