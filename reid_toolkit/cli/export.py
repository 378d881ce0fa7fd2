"""`reid export`: writes a model as ONNX."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from reid_toolkit.cli import add_model_arguments, load_model
from reid_toolkit.console import escape_text
from reid_toolkit.errors import require


def add_arguments(parser: ArgumentParser) -> None:
    """Declares the command's arguments on `parser`."""
    add_model_arguments(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="MODEL.onnx", help="the file to create")
    parser.add_argument(
        "--input-format",
        choices=["pixels", "imagenet"],
        default="pixels",
        help="pixels: RGB from 0 to 255. imagenet: one input with ImageNet standardization, as boxmot provides",
    )
    parser.add_argument(
        "--modality", choices=["visible", "infrared"], help="the one modality that a model with separate stems embeds"
    )
    parser.add_argument(
        "--supersample",
        type=int,
        default=1,
        metavar="N",
        help="take crops at N times the model's size, and antialias them in the graph",
    )
    parser.add_argument("--no-flip", action="store_true", help="omit horizontal-flip averaging, which doubles the cost")
    parser.add_argument("--int8", action="store_true", help="quantize the backbone for CPUs; needs --calibration")
    parser.add_argument("--calibration", type=Path, metavar="CROPS", help="a directory or CSV file of typical crops")


def run(arguments: Namespace) -> None:
    """Exports the model, and prints its input, its agreement with PyTorch and its license terms."""
    require(
        arguments.calibration or not arguments.int8, "--int8 needs --calibration, a directory or CSV file of crops."
    )
    require(arguments.int8 or not arguments.calibration, "--calibration is used only with --int8.")

    from reid_toolkit.deploy.export import export_onnx
    from reid_toolkit.deploy.onnx_file import INPUT_DESCRIPTIONS

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    logging.getLogger().addHandler(logging.NullHandler())  # or onnxruntime's quantizers print each node
    model = load_model(arguments)
    agreement = export_onnx(
        model,
        arguments.output,
        arguments.input_format,
        not arguments.no_flip,
        arguments.modality,
        arguments.calibration,
        arguments.supersample,
    )
    height, width = (arguments.supersample * length for length in model.card.architecture.size)
    lines = [
        f"Wrote {arguments.output}. It takes [N, 3, {height}, {width}]: {INPUT_DESCRIPTIONS[arguments.input_format]}."
    ]
    if arguments.input_format == "pixels":
        lines.append("For boxmot, export with --input-format imagenet instead.")
    if arguments.int8:
        lines.append(
            f"Agreement with float32 on {len(agreement.cosines)} held-out crops: "
            f"mean cosine {agreement.cosines.mean():.4f}, minimum {agreement.cosines.min():.4f}."
        )
    else:
        lines.append(f"onnxruntime agrees with PyTorch to {agreement.max_difference:.0e}.")
    print(*map(escape_text, [*lines, *model.card.terms]), sep="\n")
