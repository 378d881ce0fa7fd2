# What the two-core recipes for Market-IR share: encoder, batches, augmentation, optimiser and steps.
_BASE_: [anchored.yaml, across_modalities.yaml, two_cores.yaml]
DATA: {NAME: market_ir, LABELED_BY: modality}
INPUT: {SIZE: [160, 80]}
AUGMENT: {PAD_PIXELS: 6}
MODEL: {NECK: whitened}
SOLVER: {EPOCHS: 12, STEPS_PER_EPOCH: 100, OPTIMIZER: muon, LR: 2e-3, HEAD_LR_FACTOR: 2, SCHEDULE: linear}
