# The end of `make demo-generated`.
_BASE_: ../demo.yaml
DATA: {LABELED_RATIO: 1, D_IMAGES: runs/generated/dcgan_synthetic, C_IMAGES: runs/generated/cyclegan_synthetic}
SAMPLER: {IMAGES_PER_IDENTITY: 0}
ASSIGNER: {NAME: stgdec, WARMUP_SHARE: 0}
LOSS: {NAMES: [cross_entropy]}
SOLVER: {EPOCHS: 8, STEPS_PER_EPOCH: 0}
