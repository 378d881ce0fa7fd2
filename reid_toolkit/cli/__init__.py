"""The `reid` command. Each subcommand is a module with `add_arguments(parser)` and `run(arguments)`."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from reid_toolkit import __version__
from reid_toolkit.console import escape_lines, log_to_console
from reid_toolkit.errors import Interrupted, UserError, make_unknown_name_error

if TYPE_CHECKING:
    from reid_toolkit.deploy.model import Model

INTERRUPTED_STATUS = 130  # 128 + SIGINT
BROKEN_PIPE_STATUS = 141  # 128 + SIGPIPE

COMMANDS = {
    "demo": "train on synthetic identities with and without the unlabeled images, and compare",
    "train": "train a model from a config",
    "test": "score a model on a dataset",
    "generate": "train a generator and write a set of generated images",
    "data": "summarize a dataset, and report its errors",
    "crop": "cut a tracker's boxes out of its video, and list them in a CSV file",
    "link": "give each tracklet one identity across cameras, with no labels",
    "embed": "create or update a gallery file from a directory or CSV file of images",
    "search": "find the gallery images most similar to each query",
    "export": "write a model as ONNX",
    "benchmark": "measure a model's size, FLOPs, latency and throughput",
    "visualize": "draw a run's rankings, clusters, embedding, attention or curves, or all as a report",
    "review": "correct a run's pseudo-labels in the browser, most useful questions first",
    "sweep": "run a grid of configs, and write its table",
    "zoo": "list, download or add models, or import another toolkit's weights",
    "cache": "show the disk usage of the cache, or clear its decoded images",
}


def main(argv: Sequence[str] | None = None) -> None:
    """Runs the command line `argv`, by default this process's. A user's error exits with one message."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it cannot encode every name
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.filterwarnings("ignore", "Image size .* exceeds limit")  # Pillow's; the toolkit's error names the file
    try:
        with log_to_console():
            _run_command(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again at exit
        sys.exit(BROKEN_PIPE_STATUS)
    except UserError as error:
        _exit_with_message(f"Error: {error}", 2)
    except OSError as error:
        _exit_with_message(f"Error: {error}", 1)
    except Interrupted as interruption:
        _exit_with_message(str(interruption), INTERRUPTED_STATUS)
    except KeyboardInterrupt:
        _exit_with_message("Stopped.", INTERRUPTED_STATUS)


def _run_command(argv: list[str]) -> None:
    if not argv or argv[0].startswith("-"):
        parser = argparse.ArgumentParser(prog="reid", description="Person re-identification from few labels.")
        parser.add_argument("--version", action="version", version=__version__)
        subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
        for name, description in COMMANDS.items():
            subparsers.add_parser(name, help=description)
        parser.parse_args(argv or ["--help"])
    name, *command_arguments = argv
    if name not in COMMANDS:
        raise make_unknown_name_error("command", name, COMMANDS)
    command = import_module(f"reid_toolkit.cli.{name}")
    parser = argparse.ArgumentParser(prog=f"reid {name}", description=COMMANDS[name])
    command.add_arguments(parser)
    command.run(parser.parse_intermixed_args(command_arguments))


def _exit_with_message(message: str, status: int) -> None:
    print(escape_lines(message), file=sys.stderr)
    sys.exit(status)


def add_user_dir_argument(parser: argparse.ArgumentParser) -> None:
    """Adds --user-dir to `parser`."""
    parser.add_argument("--user-dir", metavar="DIR", help="import every *.py here, to register your own components")


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds --config-file, --user-dir and the KEY VALUE overrides to `parser`."""
    parser.add_argument("--config-file", metavar="FILE", help="a path, or a shipped config such as demo.yaml")
    add_user_dir_argument(parser)
    parser.add_argument("overrides", nargs="*", metavar="KEY VALUE", help="config keys to override")


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds to `parser` the arguments that `load_model` reads."""
    parser.add_argument("model", metavar="MODEL", help="a weights file, ONNX export, run directory, zoo name or URL")
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:1")
    add_user_dir_argument(parser)


def load_model(arguments: argparse.Namespace) -> "Model":
    """Loads the model that `arguments` names, after importing its --user-dir."""
    from reid_toolkit.deploy.model import load
    from reid_toolkit.registry import import_user_dir

    configure_allocator()
    if arguments.user_dir:
        import_user_dir(arguments.user_dir)
    return load(arguments.model, arguments.device)


def configure_allocator() -> None:
    """Makes this process reuse freed memory. It imports torch, so call it once the arguments have been checked."""
    from reid_toolkit.hardware import reuse_freed_memory

    reuse_freed_memory()
