"""Converts checkpoints of torchreid, fast-reid, TransReID and CLIP-ReID, whose architecture is read from their keys."""

from dataclasses import replace
from pathlib import Path

from reid_toolkit.errors import UserError, format_list, require
from reid_toolkit.modeling.encoder import Architecture, Encoder
from reid_toolkit.zoo.importers.conversion import Conversion, ImportOptions, Tensors
from reid_toolkit.zoo.importers.fast_reid import convert_fast_reid
from reid_toolkit.zoo.importers.torchreid import convert_torchreid
from reid_toolkit.zoo.importers.vit import convert_clip_reid, convert_transreid
from reid_toolkit.zoo.model_card import ModelCard, read_card
from reid_toolkit.zoo.state_dict import MAX_LISTED_PROBLEMS, PARALLEL_PREFIX, MismatchError, load_tensors
from reid_toolkit.zoo.tensor_file import read_tensors

__all__ = ["ImportOptions", "import_checkpoint"]


def import_checkpoint(file: Path, name: str, terms: str, options: ImportOptions) -> tuple[Encoder, ModelCard]:
    """Builds an encoder that gives the same features as the network in another toolkit's checkpoint.

    Args:
        file: The checkpoint. No code in it runs.
        name: The checkpoint's file name, for messages and for the model card.
        terms: The license terms of its training data.
        options: The settings that a checkpoint does not record.

    Raises:
        UserError: The network is not supported, a tensor on its embedding path is missing, or `options` do not fit it.
    """
    require(read_card(file) is None, f"{name} was written by this toolkit, and can be used without importing it.")
    tensors = {PARALLEL_PREFIX.sub("", key): tensor for key, tensor in read_tensors(file).items()}
    try:
        conversion = _convert(tensors, options)
        encoder = Encoder(_apply_options(conversion.architecture, options))
        load_tensors(encoder, conversion.tensors, file)
        for key, tensor in encoder.state_dict().items():
            require(tensor.isfinite().all(), f"{key} contains NaN or infinity.")
    except MismatchError as error:
        raise UserError(
            f"Cannot import {name}. It resembles {conversion.toolkit}'s {conversion.architecture.backbone}, but its "
            f"features would be wrong:{format_list(error.problems, MAX_LISTED_PROBLEMS)}"
        ) from None
    except UserError as error:
        raise UserError(f"Cannot import {name}: {error}") from None
    origin = {"title": f"{conversion.toolkit}: {name}", "terms": terms, "people_from": ""}
    return encoder, ModelCard(encoder.architecture, [origin])


def _convert(tensors: Tensors, options: ImportOptions) -> Conversion:
    top_level_names = {key.partition(".")[0] for key in tensors}
    if "heads" in top_level_names:
        return convert_fast_reid(tensors, options)
    if "image_encoder" in top_level_names:
        return convert_clip_reid(tensors, options)
    if "base" in top_level_names:
        return convert_transreid(tensors, options)
    return convert_torchreid(tensors, options)


def _apply_options(architecture: Architecture, options: ImportOptions) -> Architecture:
    require(
        options.pooling is None or architecture.pooling in ("average", "gem"),
        f"its tensors show that its pooling is {architecture.pooling}. Omit --pooling.",
    )
    backbone_options = dict(architecture.backbone_options)
    for key, value in (("last_stride", options.last_stride), ("stem_pool", options.stem_pool)):
        if value is not None:
            flag = "--" + key.replace("_", "-")
            require(key in backbone_options, f"{flag} applies to ResNets, but its backbone is {architecture.backbone}.")
            backbone_options[key] = value
    return replace(architecture, pooling=options.pooling or architecture.pooling, backbone_options=backbone_options)
