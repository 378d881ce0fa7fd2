# The default method on CLIP ViT-B/16, for a GPU.
_BASE_: anchored_tuned.yaml
INPUT: {SIZE: [256, 128]}
MODEL:
  BACKBONE: clip_vit_b16
  POOLING: class_token
  STRIPES: 1
  clip_vit_b16: {drop_path: 0.1}
SOLVER:
  EPOCHS: 20
  STEPS_PER_EPOCH: 200
  OPTIMIZER: adamw
  LR: 4e-5
  HEAD_LR_FACTOR: 10
  DECAY_MATRICES_ONLY: true
  MAX_GRADIENT_NORM: 1
TEST: {MIRROR: true}
