"""The shipped recipes, reduced to runs of a second."""

from helpers import INFRARED, PROJECT, save_image

from reid_toolkit.config import load_config
from reid_toolkit.modeling.backbones.vit import VIT_SOURCES
from reid_toolkit.registry import LOSSES

TINY_VIT_SOURCE = "test_vit.r160_in1k"
RECIPES = sorted(
    path.relative_to(PROJECT / "configs").as_posix()
    for path in (PROJECT / "configs").rglob("*.yaml")
    if path.parent.name not in ("_base_", "gan", "sweeps")
)
EVERY_FEATURE = [
    *INFRARED,
    *["LOSS.NAMES", ",".join(LOSSES.names()), "LOSS.cluster_memory.update", "sequential", "ASSIGNER.NAME", "none"],
    *["SAMPLER.BALANCE", "modality", "SAMPLER.CHANNEL_VIEW", "True", "MODEL.SEPARATE_STEMS", "True"],
    *["SOLVER.EMA_DECAY", "0.9", "MODEL.BN_GROUP_SIZE", "12", "AUGMENT.GREY_PROB", "0.2", "MODEL.NECK", "whitened"],
    *["INPUT.EARLY_HEIGHTS", "24", "LOSS.proxies.lookalikes", "2", "SOLVER.MAX_GRADIENT_NORM", "1"],
]


def select_distinct_recipes(describe_config):
    """Returns one recipe for each value of `describe_config(config)`."""
    return sorted({repr(describe_config(load_config(name))): name for name in RECIPES}.values())


def describe_method(config):
    sampler = config.SAMPLER.BALANCE, config.SAMPLER.CHANNEL_VIEW
    is_vit = config.MODEL.BACKBONE in VIT_SOURCES
    return config.ASSIGNER.NAME, config.LOSS, config.SOLVER.OPTIMIZER, config.AUGMENT.DYE_FIT, sampler, is_vit


def make_small_overrides(name, keep_backbone=False):
    """Returns command-line overrides for a short run of the recipe `name` on synthetic data."""
    config = load_config(name)
    settings = {
        "DATA.NAME": "synthetic",
        "DATA.synthetic.people": 6,
        "DATA.synthetic.test_people": 2,
        "DATA.synthetic.sightings": 5,
        "DATA.synthetic.infrared": config.SAMPLER.BALANCE == "modality" or config.MODEL.SEPARATE_STEMS,
        "DATA.ALSO_TEST": "",
        "INPUT.SIZE": "32,16",
        "SAMPLER.BATCH_SIZE": 8,
        "SAMPLER.IMAGES_PER_IDENTITY": min(4, config.SAMPLER.IMAGES_PER_IDENTITY),
        "MODEL.PRETRAINED": False,
        "MODEL.BN_GROUP_SIZE": min(4, config.MODEL.BN_GROUP_SIZE),
        "SOLVER.EPOCHS": 2,
        "SOLVER.STEPS_PER_EPOCH": 1 if keep_backbone else 2,
        "COMPILE": False,
    }
    backbone = config.MODEL.BACKBONE
    if backbone in VIT_SOURCES and not keep_backbone:
        settings |= {f"MODEL.{backbone}.source": TINY_VIT_SOURCE, f"MODEL.{backbone}.depth": 2}
    elif not keep_backbone:
        settings |= {"MODEL.BACKBONE": "small_cnn", "MODEL.WEIGHTS": ""}
    for source in "DC":
        if config.DATA[f"{source}_IMAGES"]:
            settings |= {f"DATA.{source}_IMAGES": save_image(f"{source}/0.png").parent, f"DATA.{source}_COUNT": 1}
    return [str(argument) for pair in settings.items() for argument in pair]
