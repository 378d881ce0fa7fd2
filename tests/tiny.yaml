# A run of a few seconds.
PRECISION: float32
DEVICE: cpu
DATA:
  NAME: synthetic
  LABELED_RATIO: 0.25
  synthetic: {people: 12, test_people: 6, cameras: 4, sightings: 2}
INPUT: {SIZE: [32, 16]}
AUGMENT: {PAD_PIXELS: 1, BRIGHTNESS: 0.2}
SAMPLER: {BATCH_SIZE: 16, IMAGES_PER_IDENTITY: 4}
MODEL:
  BACKBONE: small_cnn
  PRETRAINED: false
  small_cnn: {width: 8}
ASSIGNER:
  anchored: {neighbors: [2, 5], smoothing: [1, 2], min_samples: 3}
SOLVER: {EPOCHS: 2, STEPS_PER_EPOCH: 3, LR: 3e-3}
