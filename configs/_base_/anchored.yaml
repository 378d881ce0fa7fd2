# The default method, on any backbone.
AUGMENT: {BRIGHTNESS: 0.2, ERASE_PROB: 0.4, ERASE_AREA: [0.02, 0.33]}
SAMPLER: {BATCH_SIZE: 64, IMAGES_PER_IDENTITY: 4, SIZE_POWER: 0.5}
MODEL: {POOLING: gem, STRIPES: 2}
ASSIGNER: {NAME: anchored, WARMUP_SHARE: 0.04}
LOSS:
  NAMES: [cluster_memory, proxies]
  proxies: {weight: 0.5}
SOLVER: {OPTIMIZER: adamw, LR: 7e-4, HEAD_LR_FACTOR: 5, WEIGHT_DECAY: 0.05, SCHEDULE: cosine, WARMUP_SHARE: 0.1}
