# The IDE baseline at the STGDEC paper's settings.
INPUT: {SIZE: [224, 224], RESIZE: bicubic}
AUGMENT: {PAD_PIXELS: 0, CROP_SHARE: [0.875, 0.875], ERASE_PROB: 0} # 224 of 256 pixels
SAMPLER: {BATCH_SIZE: 64, IMAGES_PER_IDENTITY: 0}
MODEL:
  BACKBONE: resnet50
  NECK: none
  DROPOUT: 0.75
  resnet50: {last_stride: 2}
ASSIGNER: {NAME: none}
LOSS:
  NAMES: [cross_entropy]
  cross_entropy: {smoothing: 0}
SOLVER:
  EPOCHS: 50
  OPTIMIZER: sgd
  LR: 0.002
  WEIGHT_DECAY: 1e-4
  SCHEDULE: step
  WARMUP_SHARE: 0
  MILESTONE_SHARES: [0.8]
