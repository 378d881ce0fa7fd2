# Adapts a model to your cameras from a tracker's output, with no labels. See docs/tracking.md.
_BASE_: custom.yaml
INPUT: {SIZE: [192, 96]}
AUGMENT: {PAD_PIXELS: 6}
SAMPLER: {BALANCE: camera}
MODEL: {BACKBONE: resnet50, WEIGHTS: market1501/supervised, resnet50: {last_stage_blocks: 0, frozen_stages: 2}}
ASSIGNER:
  WARMUP_SHARE: 0
  anchored: {pace: [0.5, 1]}
SOLVER: {EPOCHS: 8, LR: 7e-4}
