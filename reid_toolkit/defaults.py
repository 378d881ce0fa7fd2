"""The config keys that every run shares. A component's own options come from its constructor."""

from typing import Annotated, Literal

from reid_toolkit.options import NonNegativeFloat, NonNegativeInt, Option, PositiveFloat, PositiveInt, Range, Share

ImageLength = Annotated[int, Range(16, 2048, "an integer in [16, 2048]")]
Seed = Annotated[int, Range(0, 2**32 - 1, "an integer in [0, 4294967295]")]
QualityImageCount = Annotated[int, Range(2, 10**6, "an integer in [2, 1000000]")]
Pooling = Literal["average", "gem", "learned_gem", "signed_gem", "learned_signed_gem", "class_token"]

KEYS = {
    "SEED": Option(Seed, 0, "determines the split, the batches, the augmentation and the initial weights"),
    "DEVICE": Option(str, "auto", "`auto`, `cpu`, `cuda` or `cuda:1`"),
    "PRECISION": Option(
        Literal["auto", "float32", "bfloat16", "float16"], "auto", "`auto` uses 16 bits where they are faster"
    ),
    "COMPILE": Option(bool, False, "compile each block of the network with `torch.compile`"),
    "CUDA_GRAPH": Option(bool, True, "on one GPU, replay each training step as a CUDA graph"),
    "OUTPUT_DIR": Option(str, "", "the run directory. Empty: a new dated directory under `runs/`"),
    "TASK.NAME": Option(str, "reid", "a registered task"),
    "DATA.NAME": Option(str, "synthetic", "a registered dataset"),
    "DATA.ROOT": Option(str, "", "the dataset's directory, or its parent. Empty: `$REID_DATA`, else `datasets/`"),
    "DATA.LABELED_RATIO": Option(Share, 1.0, "fraction of the labels that training sees"),
    "DATA.LABELED_BY": Option(
        Literal["image", "identity", "modality"],
        "image",
        "label a fraction of each identity's images, a fraction of the identities, or only the visible images",
    ),
    "DATA.VAL_IDENTITIES": Option(NonNegativeInt, 0, "training identities to hold out for validation"),
    "DATA.SPLIT_FILE": Option(str, "", "an earlier run's `split.json`, used instead of a new split"),
    "DATA.CONSTRAINTS_FILE": Option(str, "", "a CSV file of must-link and cannot-link image pairs"),
    "DATA.USE_CAMERAS": Option(bool, True, "false hides camera labels from training"),
    "DATA.USE_TRACKLETS": Option(bool, True, "false hides tracklets from training"),
    "DATA.ALSO_TRAIN": Option(tuple[str, ...], (), "more datasets to train on, each a name or name=root"),
    "DATA.ALSO_TEST": Option(tuple[str, ...], (), "more datasets to test on, each a name or name=root"),
    "DATA.D_IMAGES": Option(str, "", "a generated set or image directory, sampled from noise"),
    "DATA.D_COUNT": Option(NonNegativeInt, 0, "D-images to train on. 0: all"),
    "DATA.C_IMAGES": Option(str, "", "a generated set or image directory, translated from another dataset"),
    "DATA.C_COUNT": Option(NonNegativeInt, 0, "C-images to train on. 0: all"),
    "INPUT.SIZE": Option(tuple[ImageLength, ImageLength], (256, 128), "height and width in pixels"),
    "INPUT.EARLY_HEIGHTS": Option(
        tuple[ImageLength, ...], (), "progressive resizing: each height, then `SIZE`, gets an equal number of epochs"
    ),
    "INPUT.RESIZE": Option(Literal["bilinear", "bicubic", "lanczos"], "bilinear", "resize filter"),
    "AUGMENT.MIRROR_PROB": Option(Share, 0.5, "probability of a horizontal flip"),
    "AUGMENT.PAD_PIXELS": Option(NonNegativeInt, 10, "padding before a random crop"),
    "AUGMENT.CROP_SHARE": Option(
        tuple[Share, Share], (1.0, 1.0), "minimum and maximum side of a random crop, as a fraction"
    ),
    "AUGMENT.BRIGHTNESS": Option(Share, 0.0, "brightness jitter: pixels are scaled by up to 1 plus or minus this"),
    "AUGMENT.ERASE_PROB": Option(Share, 0.5, "probability of random erasing"),
    "AUGMENT.ERASE_AREA": Option(tuple[Share, Share], (0.02, 0.4), "minimum and maximum fraction erased"),
    "AUGMENT.GREY_PROB": Option(Share, 0.0, "probability of conversion to grayscale"),
    "AUGMENT.CHANNEL_COPY_PROB": Option(Share, 0.0, "probability that one channel replaces all three"),
    "AUGMENT.DYE_PROB": Option(
        Share, 0.0, "with infrared data, probability of color-to-infrared augmentation of a visible image"
    ),
    "AUGMENT.DYE_STRENGTH": Option(Share, 0.5, "weight of its random lookup table, against each color's luma"),
    "AUGMENT.DYE_FIT": Option(Share, 0.0, "mean weight of a lookup table that is fitted to the infrared images"),
    "SAMPLER.BATCH_SIZE": Option(
        NonNegativeInt, 64, "images in a step, over all processes. 0: 32 to 128, by the dataset's size"
    ),
    "SAMPLER.IMAGES_PER_IDENTITY": Option(NonNegativeInt, 4, "K of P x K sampling. 0 shuffles the images"),
    "SAMPLER.BALANCE": Option(
        Literal["none", "camera", "modality"], "none", "stratify each identity's images in a batch by this"
    ),
    "SAMPLER.SIZE_POWER": Option(
        NonNegativeFloat, 1.0, "an identity's sampling weight is its image count to this power"
    ),
    "SAMPLER.FRAMES_PER_TRACKLET": Option(PositiveInt, 4, "maximum frames of one tracklet in an epoch"),
    "SAMPLER.CHANNEL_VIEW": Option(bool, False, "add a channel-copy view of each visible image to the batch"),
    "MODEL.BACKBONE": Option(str, "resnet50", "a registered or timm name"),
    "MODEL.PRETRAINED": Option(bool, True, "start from the backbone's pretrained weights"),
    "MODEL.PRETRAINED_FILE": Option(str, "", "a local copy of those weights, used instead of a download"),
    "MODEL.WEIGHTS": Option(str, "", "a file, run directory, zoo name or URL to start from, or to test"),
    "MODEL.POOLING": Option(
        Pooling, "average", "GeM has exponent 3, and is signed for a new transformer. `class_token` is for ViTs"
    ),
    "MODEL.STRIPES": Option(PositiveInt, 1, "horizontal stripes, pooled separately and concatenated"),
    "MODEL.NECK": Option(
        Literal["batch_norm", "whitened", "linear", "none"],
        "batch_norm",
        "`batch_norm` is the BNNeck. `whitened` adds a whitening that is fitted after the last step",
    ),
    "MODEL.SEPARATE_STEMS": Option(bool, False, "one stem or patch embedding for each modality"),
    "MODEL.DROPOUT": Option(Share, 0.0, "dropout probability before the classifier"),
    "MODEL.BN_GROUP_SIZE": Option(NonNegativeInt, 0, "images that share BatchNorm statistics. 0: the whole batch"),
    "ASSIGNER.NAME": Option(str, "anchored", "a registered assigner; `none` trains on the labelled images only"),
    "ASSIGNER.FOR_D_IMAGES": Option(str, "", "another assigner for the D-images"),
    "ASSIGNER.FOR_C_IMAGES": Option(str, "", "another assigner for the C-images"),
    "ASSIGNER.MIRROR": Option(bool, False, "average features over a horizontal flip for pseudo-labelling"),
    "ASSIGNER.WARMUP_SHARE": Option(Share, 0.0, "fraction of the epochs that train on the labelled images only"),
    "LOSS.NAMES": Option(tuple[str, ...], ("cluster_memory", "proxies"), "registered losses; each has a `weight`"),
    "SOLVER.EPOCHS": Option(PositiveInt, 50, "pseudo-labels are assigned before each"),
    "SOLVER.STEPS_PER_EPOCH": Option(NonNegativeInt, 0, "0: one pass over the training images"),
    "SOLVER.PASS_STEPS": Option(
        tuple[PositiveInt, PositiveInt], (1, 10**9), "minimum and maximum steps for that one pass"
    ),
    "SOLVER.OPTIMIZER": Option(
        Literal["adamw", "adam", "sgd", "muon"],
        "adamw",
        "`muon` updates convolutions and the backbone's linear layers, and leaves the rest to AdamW",
    ),
    "SOLVER.LR": Option(PositiveFloat, 3.5e-4, "the backbone's peak learning rate"),
    "SOLVER.HEAD_LR_FACTOR": Option(NonNegativeFloat, 1.0, "multiplies it for pooling, neck, classifier and losses"),
    "SOLVER.LAYER_DECAY": Option(Share, 1.0, "layer-wise LR decay: multiplies it once for each layer before the last"),
    "SOLVER.WEIGHT_DECAY": Option(NonNegativeFloat, 5e-4, "coupled for `adam` and `sgd`, decoupled otherwise"),
    "SOLVER.DECAY_MATRICES_ONLY": Option(bool, False, "no weight decay on norms, biases, tokens and embeddings"),
    "SOLVER.MAX_GRADIENT_NORM": Option(NonNegativeFloat, 0.0, "clip each update's gradients to this L2 norm. 0: off"),
    "SOLVER.SCHEDULE": Option(Literal["cosine", "linear", "step"], "cosine", "the learning rate decay after warm-up"),
    "SOLVER.WARMUP_SHARE": Option(Share, 0.1, "fraction of the run over which the learning rate rises"),
    "SOLVER.WARMUP_FACTOR": Option(Share, 0.01, "fraction of the peak learning rate at the first step"),
    "SOLVER.MILESTONE_SHARES": Option(
        tuple[Share, ...], (), "fractions of the run where `step` divides the LR by 10, or the others start to decay"
    ),
    "SOLVER.EMA_DECAY": Option(Share, 0.0, "above 0, an EMA of the weights assigns the pseudo-labels and is saved"),
    "GENERATE.COUNT": Option(PositiveInt, 24000, "images in a generated set"),
    "GENERATE.QUALITY_ENCODER": Option(str, "resnet18", "a backbone's name, or weights, for the Fréchet distance"),
    "GENERATE.QUALITY_IMAGES": Option(QualityImageCount, 1000, "images that the Fréchet distance compares"),
    "TEST.AFTER_TRAINING": Option(bool, True, "false skips the final test"),
    "TEST.VALIDATE_EVERY_EPOCHS": Option(PositiveInt, 1, "epochs between scores of the validation identities"),
    "TEST.BATCH_SIZE": Option(NonNegativeInt, 0, "images in an inference batch. 0 suits the device"),
    "TEST.MIRROR": Option(bool, False, "average each embedding over a horizontal flip"),
    "TEST.MULTI_QUERY": Option(bool, True, "also score multi-query, where the dataset has it"),
    "TEST.AP_RULE": Option(Literal["step", "trapezoid"], "step", "how average precision is integrated"),
    "TEST.RERANK": Option(bool, False, "also score with k-reciprocal re-ranking; `--rerank` sets it"),
    "TEST.RERANK_K1": Option(PositiveInt, 20, "reciprocal neighbours"),
    "TEST.RERANK_K2": Option(PositiveInt, 6, "neighbours in the local query expansion"),
    "TEST.RERANK_LAMBDA": Option(Share, 0.3, "weight of the original distance"),
}
