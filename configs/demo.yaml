# Synthetic pedestrians, a tenth of the labels, and a small network from nothing.
DATA:
  NAME: synthetic
  LABELED_RATIO: 0.1
INPUT: {SIZE: [64, 32]}
AUGMENT: {PAD_PIXELS: 2, BRIGHTNESS: 0.2, ERASE_PROB: 0.3}
SAMPLER: {SIZE_POWER: 0.5}
MODEL: {BACKBONE: small_cnn, POOLING: gem, STRIPES: 2}
ASSIGNER: {NAME: anchored, WARMUP_SHARE: 0.1}
LOSS:
  NAMES: [cluster_memory, proxies]
  proxies: {weight: 0.5}
SOLVER: {EPOCHS: 10, STEPS_PER_EPOCH: 40, LR: 3e-3, WEIGHT_DECAY: 0.05}
