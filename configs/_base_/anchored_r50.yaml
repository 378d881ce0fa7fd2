# The default method on ResNet-50, for a GPU.
_BASE_: anchored_tuned.yaml
INPUT: {SIZE: [256, 128], EARLY_HEIGHTS: [160, 208]}
MODEL: {BACKBONE: resnet50}
SOLVER: {EPOCHS: 20, STEPS_PER_EPOCH: 200, LR: 7e-4}
