# OTLA (Wang et al., 2022): every visible image is labelled, and no infrared one.
DATA: {LABELED_BY: modality}
INPUT: {SIZE: [288, 144], RESIZE: lanczos}
AUGMENT: {PAD_PIXELS: 0, GREY_PROB: 0.5, ERASE_PROB: 0.5, ERASE_AREA: [0.02, 0.33]}
SAMPLER: {BATCH_SIZE: 64, IMAGES_PER_IDENTITY: 16, BALANCE: modality, SIZE_POWER: 0}
MODEL: {BACKBONE: resnet50, POOLING: average}
ASSIGNER: {NAME: otla}
LOSS:
  NAMES: [cross_entropy, triplet, modality_discriminator, prediction_alignment]
  cross_entropy: {smoothing: 0, modality_weights: [1, 0.1]}
  triplet: {margin: 0.3, modality_weights: [1, 0.5]}
SOLVER:
  EPOCHS: 81
  OPTIMIZER: adam
  LR: 3.5e-4
  HEAD_LR_FACTOR: 10
  WEIGHT_DECAY: 5e-4
  SCHEDULE: step
  WARMUP_SHARE: 0.111 # 9 epochs
  WARMUP_FACTOR: 0.1
  MILESTONE_SHARES: [0.247, 0.617] # epochs 20 and 50
