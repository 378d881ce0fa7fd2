SEED: 0
DEVICE: auto
PRECISION: auto
COMPILE: false
CUDA_GRAPH: true
OUTPUT_DIR: runs/sweeps/market1501_answers/1-000-answers
TASK: {NAME: reid}
DATA:
  NAME: market1501
  ROOT: ''
  LABELED_RATIO: 0.0
  LABELED_BY: image
  VAL_IDENTITIES: 0
  SPLIT_FILE: ''
  CONSTRAINTS_FILE: runs/answers/1000.csv
  USE_CAMERAS: true
  USE_TRACKLETS: true
  ALSO_TRAIN: []
  ALSO_TEST: []
  D_IMAGES: ''
  D_COUNT: 0
  C_IMAGES: ''
  C_COUNT: 0
INPUT:
  SIZE: [96, 48]
  EARLY_HEIGHTS: []
  RESIZE: bilinear
AUGMENT:
  MIRROR_PROB: 0.5
  PAD_PIXELS: 3
  CROP_SHARE: [1.0, 1.0]
  BRIGHTNESS: 0.2
  ERASE_PROB: 0.4
  ERASE_AREA: [0.02, 0.33]
  GREY_PROB: 0.0
  CHANNEL_COPY_PROB: 0.0
  DYE_PROB: 0.0
  DYE_STRENGTH: 0.5
  DYE_FIT: 0.0
SAMPLER: {BATCH_SIZE: 64, IMAGES_PER_IDENTITY: 4, BALANCE: none, SIZE_POWER: 0.5, FRAMES_PER_TRACKLET: 4, CHANNEL_VIEW: false}
MODEL:
  BACKBONE: resnet18
  PRETRAINED: true
  PRETRAINED_FILE: ''
  WEIGHTS: ''
  POOLING: gem
  STRIPES: 2
  NECK: whitened
  SEPARATE_STEMS: false
  DROPOUT: 0.0
  BN_GROUP_SIZE: 0
  resnet18: {last_stride: 1, last_stage_blocks: 1, frozen_stages: 2, stem_pool: padded, source: resnet18.tv_in1k}
ASSIGNER:
  NAME: anchored
  FOR_D_IMAGES: ''
  FOR_C_IMAGES: ''
  MIRROR: false
  WARMUP_SHARE: 0.04
  anchored:
    group: auto
    whitening: 0.4
    neighbors: [6, 16]
    smoothing: [3, 3]
    min_share: 0.7
    min_reach: 0.25
    enough_repeats: 100
    pace: [1.0, 1.0]
    eps: 0.5
    stranger_eps: 0.58
    min_samples: 4
    fit_to_data: false
    regime: auto
    one_track_per_camera: false
LOSS:
  NAMES: [cluster_memory, proxies]
  cluster_memory: {weight: 1.0, temperature: 0.05, momentum: 0.3, update: mean, lookalikes: 3}
  proxies: {weight: 0.5, per: camera, temperature: 0.07, negatives: 50, momentum: 0.3, lookalikes: 3}
SOLVER:
  EPOCHS: 7
  STEPS_PER_EPOCH: 90
  PASS_STEPS: [1, 1000000000]
  OPTIMIZER: muon
  LR: 0.003
  HEAD_LR_FACTOR: 2.0
  LAYER_DECAY: 1.0
  WEIGHT_DECAY: 0.05
  DECAY_MATRICES_ONLY: false
  MAX_GRADIENT_NORM: 0.0
  SCHEDULE: linear
  WARMUP_SHARE: 0.1
  WARMUP_FACTOR: 0.01
  MILESTONE_SHARES: []
  EMA_DECAY: 0.0
GENERATE: {COUNT: 24000, QUALITY_ENCODER: resnet18, QUALITY_IMAGES: 1000}
TEST: {AFTER_TRAINING: true, VALIDATE_EVERY_EPOCHS: 1, BATCH_SIZE: 0, MIRROR: false, MULTI_QUERY: false, AP_RULE: step, RERANK: false,
  RERANK_K1: 20, RERANK_K2: 6, RERANK_LAMBDA: 0.3}
