# Bag of Tricks (Luo et al., 2019). It learns from the labelled images only.
INPUT: {SIZE: [256, 128], RESIZE: bilinear}
AUGMENT: {PAD_PIXELS: 10, ERASE_PROB: 0.5, ERASE_AREA: [0.02, 0.4]}
SAMPLER: {BATCH_SIZE: 64, IMAGES_PER_IDENTITY: 4}
MODEL: {BACKBONE: resnet50, POOLING: average}
ASSIGNER: {NAME: none}
LOSS:
  NAMES: [cross_entropy, triplet, center]
  cross_entropy: {smoothing: 0.1}
  triplet: {margin: 0.3}
  center: {weight: 5e-4}
SOLVER:
  EPOCHS: 120
  OPTIMIZER: adam
  LR: 3.5e-4
  WEIGHT_DECAY: 5e-4
  SCHEDULE: step
  WARMUP_SHARE: 0.083 # 10 epochs
  MILESTONE_SHARES: [0.333, 0.583] # epochs 40 and 70
