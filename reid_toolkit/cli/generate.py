"""`reid generate`: trains a generator or samples from one, and writes a generated set."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from reid_toolkit.cli import configure_allocator
from reid_toolkit.cli.train import add_arguments as add_train_arguments


def add_arguments(parser: ArgumentParser) -> None:
    """Adds the arguments of `reid generate` to `parser`."""
    add_train_arguments(parser)
    parser.add_argument("--unpack", nargs=2, type=Path, metavar=("SET", "DIRECTORY"), help="write a set out as images")


def run(arguments: Namespace) -> None:
    """Runs `reid generate` with the parsed `arguments`."""
    from reid_toolkit.workflows.configure import load_generating_config

    if arguments.unpack:
        from reid_toolkit.data.images.generated import unpack_set

        file, output_directory = arguments.unpack
        image_count = unpack_set(file, output_directory)
        print(f"Wrote {image_count:,} images to {output_directory}.")
        return
    config = load_generating_config(arguments.config_file, arguments.overrides, arguments.user_dir, arguments.resume)

    from reid_toolkit.workflows.generate import generate_from_weights
    from reid_toolkit.workflows.train import dry_run, train

    configure_allocator()
    if arguments.dry_run:
        dry_run(config, arguments.resume, arguments.user_dir)
    elif config.MODEL.WEIGHTS:
        generate_from_weights(config)
    else:
        train(config, arguments.resume, arguments.user_dir)
