"""The config keys and values of fast-reid and torchreid, mapped to this toolkit's for error hints and the docs."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from reid_toolkit.errors import UserError, format_list


class Equivalent(NamedTuple):
    """This toolkit's `key`, or "" if it needs none, beside the other toolkits' keys (separated by spaces)."""

    key: str
    fast_reid: str
    torchreid: str
    note: str = ""


EQUIVALENTS = [
    Equivalent("DATA.NAME", "DATASETS.NAMES", "data.sources", "one name; DATA.ALSO_TRAIN lists more"),
    Equivalent("DATA.ALSO_TEST", "DATASETS.TESTS", "data.targets", "DATA.NAME is always tested"),
    Equivalent("DATA.ROOT", "", "data.root", "or $REID_DATA, which is like $FASTREID_DATASETS"),
    Equivalent("OUTPUT_DIR", "", "data.save_dir"),
    Equivalent("DEVICE", "MODEL.DEVICE", "use_gpu"),
    Equivalent("SEED", "", "train.seed"),
    Equivalent("PRECISION", "SOLVER.AMP.ENABLED SOLVER.FP16_ENABLED", "", "auto uses mixed precision on a GPU"),
    Equivalent("INPUT.SIZE", "INPUT.SIZE_TRAIN INPUT.SIZE_TEST", "data.height data.width", "height, then width"),
    Equivalent("AUGMENT.MIRROR_PROB", "INPUT.FLIP.ENABLED INPUT.FLIP.PROB", "", "horizontal flip"),
    Equivalent("AUGMENT.PAD_PIXELS", "INPUT.PADDING.ENABLED INPUT.PADDING.SIZE", ""),
    Equivalent("AUGMENT.ERASE_PROB", "INPUT.REA.ENABLED INPUT.REA.PROB", "", "random erasing"),
    Equivalent("SAMPLER.BATCH_SIZE", "SOLVER.IMS_PER_BATCH", "train.batch_size", "over all processes"),
    Equivalent("SAMPLER.IMAGES_PER_IDENTITY", "DATALOADER.NUM_INSTANCE", "sampler.num_instances"),
    Equivalent("MODEL.BACKBONE", "MODEL.BACKBONE.NAME MODEL.BACKBONE.DEPTH", "model.name", "such as resnet50"),
    Equivalent("MODEL.resnet50.last_stride", "MODEL.BACKBONE.LAST_STRIDE", "", "under the backbone's name"),
    Equivalent("MODEL.PRETRAINED", "MODEL.BACKBONE.PRETRAIN", "model.pretrained"),
    Equivalent("MODEL.WEIGHTS", "MODEL.BACKBONE.PRETRAIN_PATH", "model.load_weights"),
    Equivalent("MODEL.POOLING", "MODEL.HEADS.POOL_LAYER", ""),
    Equivalent("MODEL.NECK", "MODEL.HEADS.WITH_BNNECK", "", "batch_norm is BNNeck"),
    Equivalent("LOSS.NAMES", "MODEL.LOSSES.NAME", "loss.name"),
    Equivalent("LOSS.cross_entropy.smoothing", "MODEL.LOSSES.CE.EPSILON", "loss.softmax.label_smooth", "a float"),
    Equivalent("LOSS.cross_entropy.weight", "MODEL.LOSSES.CE.SCALE", "loss.triplet.weight_x"),
    Equivalent("LOSS.triplet.margin", "MODEL.LOSSES.TRI.MARGIN", "loss.triplet.margin", "null is the soft margin"),
    Equivalent("LOSS.triplet.weight", "MODEL.LOSSES.TRI.SCALE", "loss.triplet.weight_t"),
    Equivalent("SOLVER.EPOCHS", "SOLVER.MAX_EPOCH", "train.max_epoch"),
    Equivalent("SOLVER.OPTIMIZER", "SOLVER.OPT", "train.optim"),
    Equivalent("SOLVER.LR", "SOLVER.BASE_LR", "train.lr"),
    Equivalent("SOLVER.HEAD_LR_FACTOR", "SOLVER.HEADS_LR_FACTOR", ""),
    Equivalent("SOLVER.WEIGHT_DECAY", "", "train.weight_decay"),
    Equivalent("SOLVER.SCHEDULE", "SOLVER.SCHED", "train.lr_scheduler"),
    Equivalent("SOLVER.MILESTONE_SHARES", "SOLVER.STEPS", "train.stepsize", "fractions of the run, not epochs"),
    Equivalent("SOLVER.WARMUP_SHARE", "SOLVER.WARMUP_ITERS", "", "a fraction of the run, not steps"),
    Equivalent("TEST.BATCH_SIZE", "TEST.IMS_PER_BATCH", "test.batch_size"),
    Equivalent("TEST.VALIDATE_EVERY_EPOCHS", "TEST.EVAL_PERIOD", "test.eval_freq", "scores DATA.VAL_IDENTITIES"),
    Equivalent("TEST.MIRROR", "TEST.FLIP.ENABLED", ""),
    Equivalent("TEST.RERANK", "TEST.RERANK.ENABLED", "test.rerank"),
    Equivalent("", "DATALOADER.NUM_WORKERS", "data.workers", "images are decoded once, into a cache"),
    Equivalent("", "MODEL.HEADS.NUM_CLASSES", "", "the classes come from the data"),
    Equivalent("", "SOLVER.CHECKPOINT_PERIOD", "", "checkpoints are automatic"),
    Equivalent("", "", "model.resume", "pass --resume"),
]
EQUIVALENT_BY_FOREIGN_KEY = {
    foreign_key: equivalent
    for equivalent in EQUIVALENTS
    for foreign_key in f"{equivalent.fast_reid} {equivalent.torchreid}".split()
}
# By key, then by the other toolkit's value in lower case.
VALUE_BY_FOREIGN_VALUE = {
    "MODEL.NECK": {"bnneck": "batch_norm", "bn": "batch_norm", "no": "none"},
    "MODEL.POOLING": {
        "avg": "average",
        "globalavgpool": "average",
        "generalizedmeanpooling": "gem",
        "generalizedmeanpoolingp": "learned_gem",
    },
    "MODEL.BACKBONE": {"build_resnet_backbone": "resnet50", "build_osnet_backbone": "osnet"},
    "SOLVER.SCHEDULE": {"multisteplr": "step", "multi_step": "step", "cosineannealinglr": "cosine"},
}


def check_no_foreign_settings(settings: Mapping[str, Any]) -> None:
    """Raises UserError, naming the equivalents, if the dotted keys or values of `settings` are another toolkit's."""
    hints = []
    for key, value in settings.items():
        if equivalent := EQUIVALENT_BY_FOREIGN_KEY.get(key):
            action = f"use {equivalent.key}" if equivalent.key else "remove it"
            hints.append(f"{key}: {action} ({equivalent.note})" if equivalent.note else f"{key}: {action}")
        elif own_value := VALUE_BY_FOREIGN_VALUE.get(key, {}).get(str(value).lower()):
            hints.append(f"{key} {value}: use {key} {own_value}")
    if hints:
        raise UserError(f"These settings are from fast-reid or torchreid:{format_list(hints)}")
