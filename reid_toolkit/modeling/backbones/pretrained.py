"""timm's networks, with pretrained weights from the Hugging Face cache or a local file."""

from importlib import import_module
from pathlib import Path
from typing import Any

from torch import nn

from reid_toolkit.errors import UserError, format_list, make_unknown_name_error, require
from reid_toolkit.modeling.backbones.base import Pretrained
from reid_toolkit.registry import BACKBONES
from reid_toolkit.storage.hub import download_from_hub


def create_timm_model(name: str, pretrained: Pretrained, size: tuple[int, int] | None = None) -> Any:
    """Returns timm's network `name` without a classifier, built for images of `size` if its input size is fixed."""
    import timm  # slow to import, and a config check does not need it

    if not timm.is_model(name):
        raise make_unknown_name_error("backbone", name, [*BACKBONES.names(), *timm.list_models()])
    try:
        source = timm.get_pretrained_cfg(name)
    except RuntimeError:
        known_names = timm.list_pretrained(f"{name.partition('.')[0]}.*")
        raise make_unknown_name_error("timm weights", name, known_names) from None
    options: dict[str, Any] = {"img_size": size} if size and source and source.fixed_input_size else {}
    if pretrained is True:
        repository = (source and source.hf_hub_id) or ""
        require(repository, f"timm has no weights for {name}. Set MODEL.PRETRAINED False.")
        # OpenAI's CLIP repositories hold only the whole image-text model, which timm converts.
        file_name = "open_clip_model.safetensors" if repository.endswith(".openai") else "model.safetensors"
        file = download_from_hub(repository, file_name)
        options |= {"pretrained": True, "pretrained_cfg_overlay": {"file": str(file), "custom_load": False}}
    net = timm.create_model(name, num_classes=0, **options)
    if isinstance(pretrained, Path):
        _load_local_weights(net, name, pretrained)
    return net


def describe_license(net: Any, pretrained: Pretrained) -> str:
    """Returns the terms of the weights that the timm network `net` started from, or "" if it is not `pretrained`."""
    if isinstance(pretrained, Path):
        return f"Pretrained weights {pretrained.name}: their publisher's terms apply."
    if not pretrained:
        return ""
    source = net.pretrained_cfg
    return f"Pretrained weights {source['hf_hub_id']}: {source.get('license') or 'see their model card'}."


def get_timm_parameter_depths(net: Any) -> dict[nn.Parameter, int]:
    """Returns the layer index of each parameter of the timm network `net`, from its own grouping."""
    from timm.models import group_parameters

    depth_by_name = group_parameters(net, net.group_matcher(coarse=False), reverse=True)
    return {parameter: depth_by_name[name] for name, parameter in net.named_parameters()}


def _load_local_weights(net: Any, name: str, file: Path) -> None:
    from timm.models import load_checkpoint

    require(file.is_file(), f"MODEL.PRETRAINED_FILE {file} does not exist.")
    convert_keys = getattr(import_module(type(net).__module__), "checkpoint_filter_fn", None)
    try:
        missing_keys, unexpected_keys = load_checkpoint(net, str(file), strict=False, filter_fn=convert_keys)
    except Exception as error:  # each file format and key converter raises its own types
        reason = " ".join(str(error).split())[:300]
        raise UserError(f"MODEL.PRETRAINED_FILE {file} does not hold weights for {name}: {reason}") from None
    require(not missing_keys, f"MODEL.PRETRAINED_FILE {file} lacks tensors of {name}:{format_list(missing_keys, 5)}")
    unused_keys = [key for key in unexpected_keys if not key.startswith(net.pretrained_cfg["classifier"])]
    require(
        not unused_keys, f"MODEL.PRETRAINED_FILE {file} has tensors that {name} lacks:{format_list(unused_keys, 5)}"
    )
