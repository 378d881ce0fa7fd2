"""`reid zoo`: lists, downloads, imports and adds models."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from reid_toolkit.errors import make_unknown_name_error, require


def add_arguments(parser: ArgumentParser) -> None:
    """Adds the options of `reid zoo` to `parser`."""
    parser.add_argument("action", nargs="?", choices=ACTIONS, default="list")
    parser.add_argument("source", nargs="?", help="a name to download, a checkpoint to import, or a model to add")

    group = parser.add_argument_group("import")
    group.add_argument("-o", "--output", type=Path, help="default: NAME.safetensors in the working directory")
    group.add_argument(
        "--size", nargs=2, type=int, default=(256, 128), metavar=("HEIGHT", "WIDTH"), help="default: 256 128"
    )
    group.add_argument(
        "--pooling", choices=["average", "gem"], help="required for a fast-reid CNN without a learned GeM exponent"
    )
    group.add_argument("--last-stride", type=int, choices=[1, 2], help="of a ResNet. Default: as in its toolkit's zoo")
    group.add_argument(
        "--stem-pool", choices=["padded", "unpadded"], help="of a ResNet. Default: inferred from the tensor names"
    )
    group.add_argument(
        "--terms", default="Imported weights: the terms of their training data apply.", help="the license terms"
    )

    group = parser.add_argument_group("add")
    group.add_argument("--name", default="", help="such as shop/semi10")
    group.add_argument("--index", type=Path, default=Path("zoo/index.json"), help="default: %(default)s")
    group.add_argument("--bits", type=int, choices=[8, 16, 32], default=16, help="per weight. Default: 16")
    group.add_argument("--config", default="", help="the name of the training config, to list in the index")


def run(arguments: Namespace) -> None:
    """Runs the action that `arguments` selects."""
    action = arguments.action
    require(arguments.source or action == "list", f"SOURCE is required: reid zoo {action} SOURCE")
    ACTIONS[action](arguments)


def _list_models(arguments: Namespace) -> None:
    from reid_toolkit.console import print_table
    from reid_toolkit.zoo.index import load_entries

    entries = load_entries().values()
    rows = []
    for entry in entries:
        scores = [str(entry.metrics.get(key, "")) for key in ("rank1", "mAP")]
        rows.append([entry.name, entry.labels, *scores, f"{entry.bytes / 1e6:.1f}"])
    terms = [f"{entry.name}: {entry.terms}" for entry in entries]
    print_table("Models", ["name", "labels", "rank-1", "mAP", "MB"], rows, terms)


def _download_model(arguments: Namespace) -> None:
    from reid_toolkit.zoo.index import load_entries

    entries = load_entries()
    if arguments.source not in entries:
        raise make_unknown_name_error("model", arguments.source, entries)
    print(entries[arguments.source].fetch_file())


def _add_model(arguments: Namespace) -> None:
    require(arguments.name, "reid zoo add requires --name, such as --name shop/semi10.")

    from reid_toolkit.workflows.publish import publish_model

    entry = publish_model(arguments.source, arguments.name, arguments.index, arguments.bits, arguments.config)
    print(f"Added {entry.name} to {arguments.index}. Set REID_ZOO to that file to load it by name.")


def _import_model(arguments: Namespace) -> None:
    from reid_toolkit.console import escape_text
    from reid_toolkit.defaults import KEYS
    from reid_toolkit.options import convert_value
    from reid_toolkit.workflows.import_weights import import_weights
    from reid_toolkit.zoo.importers import ImportOptions

    size = convert_value("--size", arguments.size, KEYS["INPUT.SIZE"].annotation)
    options = ImportOptions(size, arguments.pooling, arguments.last_stride, arguments.stem_pool)
    output, card = import_weights(arguments.source, arguments.output, arguments.terms, options)
    print(f"Wrote {escape_text(output)}, with:")
    for key, value in card.architecture.as_settings().items():
        print(f"  {key} {value}")
    print("A checkpoint does not record its input size, last stride or stem pooling. Check them against its config.")


ACTIONS = {"list": _list_models, "download": _download_model, "import": _import_model, "add": _add_model}
