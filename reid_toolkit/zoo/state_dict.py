"""Loads tensors into an encoder strictly: every tensor on the embedding path is present and used."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from torch import Tensor

from reid_toolkit.errors import UserError, format_list
from reid_toolkit.modeling.encoder import Encoder

PARALLEL_PREFIX = re.compile(r"^((module|_orig_mod)\.)+")  # added by DataParallel, DDP and torch.compile
CONTAINER_PREFIX = re.compile(r"^((trunk|backbone|net)\.)+")  # says where a layer is kept, not what it is
SEPARATE_STEM_PREFIX = re.compile(r"^trunk\.stems\.\d+\.")
SINGLE_STEM_PREFIXES = ("trunk.backbone.stem.", "trunk.backbone.net.")  # of a CNN, and of a ViT
BACKBONE_PREFIXES = ("trunk.backbone.", "trunk.stems.")
HEAD_PREFIXES = ("trunk.pooling.", "neck.")
NORMALIZATION_NAMES = ("trunk.mean", "trunk.deviation")
BATCH_COUNTER_SUFFIX = "num_batches_tracked"  # has no effect on features, and PyTorch 0.4.0 did not save it
# Other programs' layers after the backbone. A classifier is not on the embedding path, and a head is.
FOREIGN_CLASSIFIER = re.compile(r"(classif\w*|head|head_dist|last_linear)\.|fc\.(weight|bias)$")
FOREIGN_HEAD = re.compile(r"(neck|pooling|fc|heads|bottleneck\w*|bnneck)\.|pixel_(mean|std)$")
BLOCK_COUNT_OPTIONS = {"layer4": "last_stage_blocks", "blocks": "depth"}  # the option that shortens each container
MAX_LISTED_PROBLEMS = 6


class MismatchError(UserError):
    """A file's tensors do not fit an encoder. `problems` has one line for each tensor at fault."""

    def __init__(self, message: str, problems: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.problems = problems


def load_tensors(encoder: Encoder, tensors: dict[str, Tensor], file: Path, fine_tuning: bool = False) -> list[str]:
    """Copies `tensors` into `encoder`.

    Args:
        encoder: The network to load into. It is unchanged if the tensors do not fit.
        tensors: A state_dict of an encoder, or of a bare backbone from another program, with or without a classifier.
        file: The source of `tensors`, for messages.
        fine_tuning: Allows the pooling layer and the neck to differ from those in `tensors`, and the backbone to
            omit the final blocks that its options remove.

    Returns:
        The names of the encoder's tensors that keep their initial values. It is empty unless `fine_tuning`.

    Raises:
        MismatchError: A tensor on the embedding path is missing, has another shape or type, or is not used.
    """
    tensors = {PARALLEL_PREFIX.sub("", name): tensor for name, tensor in tensors.items()}
    is_encoder_state = any(name.startswith(BACKBONE_PREFIXES) for name in tensors)
    state = encoder.state_dict()
    source_names = _match_encoder_names(state, tensors) if is_encoder_state else _match_foreign_names(state, tensors)
    problems = []
    initialized_names = []
    for name, expected in state.items():
        source_name = source_names.get(name)
        problem = "is missing" if source_name is None else _describe_mismatch(tensors[source_name], expected)
        if source_name is not None and not problem:
            state[name] = tensors[source_name]
        elif name.endswith(BATCH_COUNTER_SUFFIX) or (name in NORMALIZATION_NAMES and not is_encoder_state):
            continue
        elif fine_tuning and name.startswith(HEAD_PREFIXES):
            initialized_names.append(name)
        else:
            problems.append(f"{source_name or name} {problem}")
    used_names = set(source_names.values())
    for name in tensors:
        if name not in used_names and not _can_ignore(name, encoder, fine_tuning):
            problems.append(f"{name} is not used by the network")
    if problems:
        architecture = encoder.architecture
        raise MismatchError(
            f"{file} does not fit MODEL.BACKBONE {architecture.backbone}, MODEL.POOLING {architecture.pooling} and "
            f"MODEL.NECK {architecture.neck}:{format_list(problems, MAX_LISTED_PROBLEMS)}\n"
            "Use the architecture that it was trained with. `reid zoo import` converts other toolkits' checkpoints.",
            problems,
        )
    encoder.load_state_dict(state)
    return initialized_names


def _match_encoder_names(names: Collection[str], source_names: Collection[str]) -> dict[str, str]:
    """Maps each of `names` to the same name in `source_names`. Separate stems can both start from a single stem."""
    matches: dict[str, str] = {}
    for name in names:
        for candidate in (name, *(SEPARATE_STEM_PREFIX.sub(prefix, name) for prefix in SINGLE_STEM_PREFIXES)):
            if candidate in source_names:
                matches.setdefault(name, candidate)
    return matches


def _match_foreign_names(names: Collection[str], source_names: Collection[str]) -> dict[str, str]:
    """Maps each of `names` to the name in `source_names` that differs only in its containers."""
    sources = {CONTAINER_PREFIX.sub("", name): name for name in source_names}
    short_names = {name: CONTAINER_PREFIX.sub("", SEPARATE_STEM_PREFIX.sub("stem.", name)) for name in names}
    reserved_names = set(short_names.values())
    matches: dict[str, str] = {}
    for name, short_name in short_names.items():
        # torchvision keeps a ResNet's stem at the top level, while FocalNet has both `stem.norm` and `norm`.
        top_level_name = short_name.removeprefix("stem.")
        if short_name in sources:
            matches[name] = sources[short_name]
        elif top_level_name in sources and top_level_name not in reserved_names:
            matches[name] = sources[top_level_name]
    return matches


def _describe_mismatch(actual: Tensor, expected: Tensor) -> str:
    if actual.shape != expected.shape:
        return f"has shape {list(actual.shape)}, expected {list(expected.shape)}"
    if actual.is_floating_point() != expected.is_floating_point():
        return f"has type {actual.dtype}, expected {expected.dtype}"
    return ""


def _can_ignore(name: str, encoder: Encoder, fine_tuning: bool) -> bool:
    """Returns whether a file may have the tensor `name`, which `encoder` lacks."""
    short_name = CONTAINER_PREFIX.sub("", name)
    if name.endswith(BATCH_COUNTER_SUFFIX):
        return True
    if fine_tuning and _is_in_removed_block(short_name, encoder):
        return True
    if name.startswith(BACKBONE_PREFIXES):
        return False
    return bool(FOREIGN_CLASSIFIER.match(short_name) or (fine_tuning and FOREIGN_HEAD.match(short_name)))


def _is_in_removed_block(short_name: str, encoder: Encoder) -> bool:
    match = re.match(r"(\w+)\.(\d{1,3})\.", short_name)
    if match is None or match[1] not in BLOCK_COUNT_OPTIONS:
        return False
    block_count = encoder.architecture.backbone_options.get(BLOCK_COUNT_OPTIONS[match[1]])
    return block_count is not None and int(match[2]) >= block_count
