"""`reid test`: scores a model on a dataset."""

from argparse import ArgumentParser, Namespace

from reid_toolkit.cli import add_config_arguments, configure_allocator


def add_arguments(parser: ArgumentParser) -> None:
    """Adds the arguments of `reid test` to `parser`."""
    add_config_arguments(parser)
    parser.add_argument("--rerank", action="store_true", help="add rows with k-reciprocal re-ranking")


def run(arguments: Namespace) -> None:
    """Runs `reid test` with the parsed `arguments`."""
    from reid_toolkit.workflows.configure import load_testing_config

    overrides = ["TEST.RERANK", "True", *arguments.overrides] if arguments.rerank else arguments.overrides
    config = load_testing_config(arguments.config_file, overrides, arguments.user_dir)

    from reid_toolkit.console import log_message
    from reid_toolkit.workflows.evaluate import evaluate_weights

    configure_allocator()
    directory = evaluate_weights(config)
    log_message(f"Results are in {directory}")
