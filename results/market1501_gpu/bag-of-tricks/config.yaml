SEED: 0
DEVICE: auto
PRECISION: auto
COMPILE: true
OUTPUT_DIR: runs/sweeps/market1501_r50/bag-of-tricks
TASK: {NAME: reid}
DATA:
  NAME: market1501
  ROOT: ''
  LABELED_RATIO: 1.0
  LABELED_BY: image
  VAL_IDENTITIES: 0
  SPLIT_FILE: ''
  USE_CAMERAS: true
  USE_TRACKLETS: true
  ALSO_TRAIN: []
  ALSO_TEST: []
  D_IMAGES: ''
  D_COUNT: 0
  C_IMAGES: ''
  C_COUNT: 0
INPUT:
  SIZE: [256, 128]
  EARLY_HEIGHTS: []
  RESIZE: bilinear
AUGMENT:
  MIRROR_PROB: 0.5
  PAD_PIXELS: 10
  CROP_SHARE: [1.0, 1.0]
  BRIGHTNESS: 0.0
  ERASE_PROB: 0.5
  ERASE_AREA: [0.02, 0.4]
  GREY_PROB: 0.0
  CHANNEL_COPY_PROB: 0.0
  DYE_PROB: 0.0
  DYE_STRENGTH: 0.5
  DYE_FIT: 0.0
SAMPLER: {BATCH_SIZE: 64, IMAGES_PER_IDENTITY: 4, BALANCE: none, SIZE_POWER: 1.0, FRAMES_PER_TRACKLET: 4, CHANNEL_VIEW: false}
MODEL:
  BACKBONE: resnet50
  PRETRAINED: true
  WEIGHTS: ''
  POOLING: average
  STRIPES: 1
  NECK: batch_norm
  SEPARATE_STEMS: false
  DROPOUT: 0.0
  BN_GROUP_SIZE: 0
  resnet50: {last_stride: 1, last_stage_blocks: 3, frozen_stages: 0, stem_pool: padded, source: resnet50.tv_in1k}
ASSIGNER: {NAME: none, FOR_D_IMAGES: '', FOR_C_IMAGES: '', MIRROR: false, WARMUP_SHARE: 0.0}
LOSS:
  NAMES: [cross_entropy, triplet, center]
  cross_entropy: {weight: 1.0, smoothing: 0.1, modality_weights: null}
  triplet: {weight: 1.0, margin: 0.3, modality_weights: null, reliable_from: 0.0}
  center: {weight: 0.0005, rate: 0.5}
SOLVER:
  EPOCHS: 120
  STEPS_PER_EPOCH: 0
  PASS_STEPS: [1, 1000000000]
  OPTIMIZER: adam
  LR: 0.00035
  HEAD_LR_FACTOR: 1.0
  WEIGHT_DECAY: 0.0005
  SCHEDULE: step
  WARMUP_SHARE: 0.083
  WARMUP_FACTOR: 0.01
  MILESTONE_SHARES: [0.333, 0.583]
  EMA_DECAY: 0.0
GENERATE: {COUNT: 24000, QUALITY_ENCODER: resnet18, QUALITY_IMAGES: 1000}
TEST: {AFTER_TRAINING: true, VALIDATE_EVERY_EPOCHS: 1, BATCH_SIZE: 0, MIRROR: false, MULTI_QUERY: true, AP_RULE: step, RERANK: false,
  RERANK_K1: 20, RERANK_K2: 6, RERANK_LAMBDA: 0.3}
