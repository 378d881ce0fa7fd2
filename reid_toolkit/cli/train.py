"""`reid train`: trains a model from a config."""

from argparse import ArgumentParser, Namespace

from reid_toolkit.cli import add_config_arguments, configure_allocator
from reid_toolkit.errors import require


def add_arguments(parser: ArgumentParser) -> None:
    """Adds the arguments of `reid train` to `parser`."""
    add_config_arguments(parser)
    parser.add_argument("--resume", action="store_true", help="continue the run in OUTPUT_DIR")
    parser.add_argument("--dry-run", action="store_true", help="check everything, and estimate time and memory")


def run(arguments: Namespace) -> None:
    """Runs `reid train` with the parsed `arguments`."""
    from reid_toolkit.workflows.configure import load_training_config

    require(arguments.config_file or arguments.overrides, "Pass --config-file, such as market1501/semi_cpu.yaml.")
    config = load_training_config(arguments.config_file, arguments.overrides, arguments.user_dir, arguments.resume)

    from reid_toolkit.workflows.train import dry_run, train

    configure_allocator()
    workflow = dry_run if arguments.dry_run else train
    workflow(config, arguments.resume, arguments.user_dir)
