"""`reid benchmark`: reports a model's size, FLOPs, latency and throughput."""

import json
from argparse import ArgumentParser, Namespace

from reid_toolkit.cli import add_model_arguments, load_model
from reid_toolkit.console import print_table


def add_arguments(parser: ArgumentParser) -> None:
    """Declares the command's arguments on `parser`."""
    add_model_arguments(parser)
    parser.add_argument("--seconds", type=float, default=2, help="the duration of each of the two timings (default: 2)")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")


def run(arguments: Namespace) -> None:
    """Benchmarks the model and prints the result."""
    from reid_toolkit.deploy.benchmark import benchmark_model
    from reid_toolkit.zoo.weights import find_weights

    result = benchmark_model(load_model(arguments), arguments.seconds)
    file_bytes = find_weights(arguments.model).stat().st_size
    if arguments.json:
        print(json.dumps({"file_bytes": file_bytes, **vars(result)}, indent=1))
        return
    height, width = result.input_size
    rows = [
        ["input size", f"{height} x {width}"],
        ["flip averaging", "yes" if result.flip else "no"],
        ["feature dimension", str(result.feature_dim)],
        ["file size", f"{file_bytes / 1e6:,.2f} MB"],
        ["parameters", f"{result.parameter_count:,}" if result.parameter_count else "not recorded"],
        ["FLOPs per crop", f"{result.flop_count / 1e9:.3g} G" if result.flop_count else "not recorded"],
        ["latency of one crop", f"{result.latency_ms:,.2f} ms"],
        [f"throughput in batches of {result.batch_size}", f"{result.crops_per_second:,.1f} crops/s"],
    ]
    notes = [f"{result.device}, {result.precision}. Times include resizing. A multiply-add is two FLOPs."]
    print_table(arguments.model, ["measure", "value"], rows, notes)
