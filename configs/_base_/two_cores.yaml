# An encoder that two CPU cores can train in minutes.
INPUT: {SIZE: [128, 64]}
AUGMENT: {PAD_PIXELS: 5}
MODEL:
  BACKBONE: resnet18
  POOLING: gem
  STRIPES: 2
  resnet18: {last_stage_blocks: 1, frozen_stages: 1}
TEST: {MIRROR: true}
