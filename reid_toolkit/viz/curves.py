"""CMC, ROC and training curves, averaged over each method's runs; and mAP against the labeled fraction."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator

from reid_toolkit.artifacts import metrics_log
from reid_toolkit.errors import require
from reid_toolkit.evaluation import results
from reid_toolkit.evaluation.tables import Row
from reid_toolkit.viz.style import format_label
from reid_toolkit.workflows.run import Run

type Method = tuple[str, Sequence[Run]]  # a name, and the runs to average
type Curve = tuple[Sequence[float], Sequence[float]]  # ascending x, and y

LINE_STYLES = ("-", "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)))
# The title and y label of each panel of training curves, by the prefix of its keys in metrics.jsonl.
TRAINING_PANELS = {"loss/": ("Losses", "loss"), "pseudo_": ("Pseudo-labels", "%"), "val_": ("Validation", "%")}


def draw_curves(methods: Sequence[Method]) -> Figure:
    """Draws each of `methods` in one color: the mean of its runs, in a band of one sample standard deviation."""
    for name, runs in methods:
        _check_can_average(name, runs)
    all_runs = [run for _, runs in methods for run in runs]
    datasets = dict.fromkeys(run.results["dataset"] for run in all_runs if _has_test_results(run))
    prefixes = [prefix for prefix in TRAINING_PANELS if _list_metric_names(all_runs, prefix)]
    panel_count = len(prefixes) + (2 if datasets else 0)
    require(panel_count, f"{all_runs[0].source} has not finished an epoch, so it has no curves.")
    column_count = 2 if panel_count == 4 else min(panel_count, 3)
    row_count = math.ceil(panel_count / column_count)
    figure = Figure((3.4 * column_count, 2.7 * row_count + 0.3))
    panels = (figure.add_subplot(row_count, column_count, number) for number in range(1, panel_count + 1))
    if datasets:
        _draw_cmc(next(panels), methods)
        _draw_roc(next(panels), methods)
    for prefix, axes in zip(prefixes, panels):
        _draw_training_curves(axes, methods, prefix)
    keys = [Line2D([], [], color=f"C{index}") for index in range(len(methods))]
    labels = [
        format_label(name, 40) + (f" (mean ± SD of {len(runs)} runs)" if len(runs) > 1 else "")
        for name, runs in methods
    ]
    title = format_label(", ".join(datasets), 50 * column_count)
    figure.legend(keys, labels, loc="outside upper center", ncols=column_count, title=title)
    return figure


def draw_map_by_labeled_fraction(rows: Sequence[Row], key: str) -> Figure:
    """Draws the mAP of a sweep's `rows` against the grid key `key`, a labeled fraction in [0, 1].

    Each combination of a method and the other grid values is one line, with error bars of one standard deviation.
    """
    points_by_label = defaultdict(list)
    for row in rows:
        if values := row.get_values("", "mAP"):
            label = ", ".join([row.method, *(value for name, value in row.settings.items() if name != key)])
            deviation = np.std(values, ddof=1) if len(values) > 1 else 0
            points_by_label[label].append((100 * float(row.settings[key]), np.mean(values), deviation))
    figure = Figure((4.6, 3.2))
    axes = figure.subplots()
    keys: list[Any] = []
    for points, marker in zip(points_by_label.values(), cycle("os^Dv")):
        percentages, means, deviations = zip(*sorted(points))
        keys.append(axes.errorbar(percentages, means, deviations, marker=marker, capsize=2))
    ticks = sorted({point[0] for points in points_by_label.values() for point in points})
    axes.set(xlabel="labeled fraction (%)", ylabel="mAP (%)", xticks=ticks)
    axes.xaxis.set_minor_locator(NullLocator())
    figure.legend(keys, [format_label(label, 60) for label in points_by_label], loc="outside upper center", ncols=2)
    return figure


def _has_test_results(run: Run) -> bool:
    """False for an unfinished run, and for a generator, whose results.json has no retrieval scores."""
    return run.has_file(results.FILE_NAME) and "results" in run.results


def _read_metrics(run: Run) -> list[dict[str, float]]:
    """Returns the run's metrics by epoch. The output directory of `reid test` has results, but no metrics."""
    return [] if _has_test_results(run) and not run.has_file(metrics_log.FILE_NAME) else run.metrics


def _check_can_average(name: str, runs: Sequence[Run]) -> None:
    """Ensures that every curve of the method `name` is a mean over all of its `runs`."""
    unfinished = [run.source for run in runs if not _has_test_results(run)]
    require(
        len(unfinished) in (0, len(runs)),
        f"Cannot average {name}: {', '.join(unfinished)} has no test results, unlike its other runs. "
        "Finish it with `reid train --resume`, or leave it out.",
    )


def _list_metric_names(runs: Sequence[Run], prefix: str) -> list[str]:
    names = (name for run in runs for metrics in _read_metrics(run) for name in metrics)
    return list(dict.fromkeys(name for name in names if name.startswith(prefix)))


def _plot_mean(axes: Axes, curves: Sequence[Curve], color: str, **style: Any) -> None:
    """Plots the mean of `curves` over the x range that all of them cover, interpolating each linearly."""
    if not curves:
        return
    grid = np.unique(np.concatenate([x for x, _ in curves]))
    grid = grid[(grid >= max(x[0] for x, _ in curves)) & (grid <= min(x[-1] for x, _ in curves))]
    values = np.array([np.interp(grid, x, y) for x, y in curves])
    mean = values.mean(0)
    if len(grid) < 3:
        style["marker"] = "."
    axes.plot(grid, mean, color=color, **style)
    if len(curves) > 1:
        deviation = values.std(0, ddof=1)
        axes.fill_between(grid, mean - deviation, mean + deviation, color=color, alpha=0.18, lw=0)


def _limit_to_percentages(axes: Axes) -> None:
    """Crops the y axis where a band of one standard deviation extends past 0 or 100."""
    bottom, top = axes.get_ylim()
    axes.set_ylim(max(bottom, -2), min(top, 102))


def _draw_cmc(axes: Axes, methods: Sequence[Method]) -> None:
    for index, (_, runs) in enumerate(methods):
        cmc_curves = [run.results["results"][0]["cmc"] for run in runs if _has_test_results(run)]
        _plot_mean(axes, [(range(1, len(cmc) + 1), cmc) for cmc in cmc_curves], f"C{index}", marker=".")
    axes.set(title="CMC", xlabel="rank", ylabel="matching rate (%)", xticks=[1, 5, 10, 15, 20])
    _limit_to_percentages(axes)


def _draw_roc(axes: Axes, methods: Sequence[Method]) -> None:
    for index, (_, runs) in enumerate(methods):
        rocs = [run.results["verification"]["roc"] for run in runs if _has_test_results(run)]
        curves = [(np.log10(roc["false_match_rate"]), 100 * np.array(roc["true_match_rate"])) for roc in rocs]
        _plot_mean(axes, curves, f"C{index}")  # type: ignore[arg-type]
    axes.set(title="ROC", xlabel="false-match rate per pair", ylabel="true-match rate (%)")
    _limit_to_percentages(axes)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.xaxis.set_major_formatter(lambda exponent, _: f"1e{exponent:.0f}" if exponent else "1")


def _draw_training_curves(axes: Axes, methods: Sequence[Method], prefix: str) -> None:
    """Draws every metric whose name starts with `prefix`, each in a line style of its own."""
    names = _list_metric_names([run for _, runs in methods for run in runs], prefix)
    line_styles = dict(zip(names, cycle(LINE_STYLES)))
    for index, (_, runs) in enumerate(methods):
        for name, line_style in line_styles.items():
            curves = []
            for run in runs:
                if rows := [metrics for metrics in _read_metrics(run) if name in metrics]:
                    curves.append(([row["epoch"] for row in rows], [row[name] for row in rows]))
            _plot_mean(axes, curves, f"C{index}", ls=line_style)
    keys = [Line2D([], [], color="black", ls=line_style) for line_style in line_styles.values()]
    labels = [name.removeprefix(prefix).replace("_", " ") for name in names]
    axes.legend(keys, labels, loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2, fontsize=7, handlelength=3)
    title, y_label = TRAINING_PANELS[prefix]
    axes.set(title=title, xlabel="epoch", ylabel=y_label)
    if y_label == "%":
        _limit_to_percentages(axes)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
