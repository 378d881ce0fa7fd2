"""`reid embed`: creates or updates a gallery file."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from reid_toolkit.cli import add_model_arguments, load_model
from reid_toolkit.console import escape_text
from reid_toolkit.errors import require


def add_arguments(parser: ArgumentParser) -> None:
    """Declares the command's arguments on `parser`."""
    add_model_arguments(parser)
    parser.add_argument(
        "images", type=Path, nargs="?", help="a directory or CSV file; without it, the gallery is only refreshed"
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="GALLERY.h5", help="the gallery to create or update"
    )
    parser.add_argument("--modality", choices=["visible", "infrared"], help="the modality of all the images")
    parser.add_argument(
        "--remove",
        action="append",
        default=[],
        metavar="NAME_OR_PATH",
        help="remove the entries of an identity, image, directory or CSV file; can be repeated",
    )


def run(arguments: Namespace) -> None:
    """Updates the gallery. If some images are unreadable, it saves the rest and then reports them as an error."""
    from reid_toolkit.data.images.decoding import make_unreadable_images_error
    from reid_toolkit.deploy.gallery_update import update_gallery

    require(arguments.images or not arguments.modality, "--modality needs a directory or CSV file of images.")
    model = load_model(arguments)
    update = update_gallery(arguments.output, model, arguments.images, arguments.modality, arguments.remove)
    summary = f"Embedded {update.embedded_count:,} images. {arguments.output} holds {update.entry_count:,}."
    if update.removed_count:
        summary += f" Removed {update.removed_count:,} entries."
    print(escape_text(summary))
    if update.errors:
        raise make_unreadable_images_error(update.errors, update.entry_count + len(update.errors))
