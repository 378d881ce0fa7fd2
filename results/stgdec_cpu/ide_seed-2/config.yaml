SEED: 2
DEVICE: auto
PRECISION: auto
COMPILE: false
OUTPUT_DIR: runs/sweeps/stgdec_cpu/ide_seed-2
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
  ALSO_TEST: [viper]
  D_IMAGES: ''
  D_COUNT: 0
  C_IMAGES: ''
  C_COUNT: 0
INPUT:
  SIZE: [96, 48]
  RESIZE: bicubic
AUGMENT:
  MIRROR_PROB: 0.5
  PAD_PIXELS: 3
  CROP_SHARE: [1.0, 1.0]
  BRIGHTNESS: 0.0
  ERASE_PROB: 0.0
  ERASE_AREA: [0.02, 0.4]
  GREY_PROB: 0.0
  CHANNEL_COPY_PROB: 0.0
  DYE_PROB: 0.0
  DYE_STRENGTH: 0.5
  DYE_FIT: 0.0
SAMPLER: {BATCH_SIZE: 64, IMAGES_PER_IDENTITY: 0, BALANCE: none, SIZE_POWER: 1.0, FRAMES_PER_TRACKLET: 4, CHANNEL_VIEW: false}
MODEL:
  BACKBONE: resnet18
  PRETRAINED: true
  WEIGHTS: ''
  POOLING: gem
  STRIPES: 2
  NECK: batch_norm
  SEPARATE_STEMS: false
  DROPOUT: 0.5
  BN_GROUP_SIZE: 0
  resnet18: {last_stride: 1, last_stage_blocks: 1, frozen_stages: 1, stem_pool: padded, source: resnet18.tv_in1k}
  resnet50: {last_stride: 2, last_stage_blocks: 3, frozen_stages: 0, stem_pool: padded, source: resnet50.tv_in1k}
ASSIGNER: {NAME: none, FOR_D_IMAGES: '', FOR_C_IMAGES: '', MIRROR: false, WARMUP_SHARE: 0.0}
LOSS:
  NAMES: [cross_entropy]
  cross_entropy: {weight: 1.0, smoothing: 0.0, modality_weights: null}
SOLVER:
  EPOCHS: 2
  STEPS_PER_EPOCH: 0
  PASS_STEPS: [1, 1000000000]
  OPTIMIZER: muon
  LR: 0.002
  HEAD_LR_FACTOR: 0.5
  WEIGHT_DECAY: 0.05
  SCHEDULE: linear
  WARMUP_SHARE: 0.1
  WARMUP_FACTOR: 0.01
  MILESTONE_SHARES: []
  EMA_DECAY: 0.0
GENERATE: {COUNT: 24000, QUALITY_ENCODER: resnet18, QUALITY_IMAGES: 1000}
TEST: {AFTER_TRAINING: true, VALIDATE_EVERY_EPOCHS: 1, BATCH_SIZE: 0, MIRROR: true, MULTI_QUERY: true, AP_RULE: step, RERANK: false,
  RERANK_K1: 20, RERANK_K2: 6, RERANK_LAMBDA: 0.3}
