# Cluster Contrast (Dai et al., 2022), with no labels.
DATA: {LABELED_RATIO: 0}
INPUT: {SIZE: [256, 128], RESIZE: bicubic}
SAMPLER: {BATCH_SIZE: 256, IMAGES_PER_IDENTITY: 16, BALANCE: camera, SIZE_POWER: 0}
MODEL:
  BACKBONE: resnet50
  POOLING: learned_gem
  BN_GROUP_SIZE: 64 # the authors trained on four GPUs
ASSIGNER:
  NAME: cluster
  cluster: {k1: 30, k2: 6, eps: 0.6}
LOSS:
  NAMES: [cluster_memory]
  cluster_memory: {temperature: 0.05, momentum: 0.1, update: sequential}
SOLVER:
  EPOCHS: 50
  STEPS_PER_EPOCH: 200
  OPTIMIZER: adam
  LR: 3.5e-4
  WEIGHT_DECAY: 5e-4
  SCHEDULE: step
  WARMUP_SHARE: 0
  MILESTONE_SHARES: [0.4, 0.8]
