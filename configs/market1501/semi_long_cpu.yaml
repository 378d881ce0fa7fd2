# semi_cpu.yaml for 90 minutes on two cores. Without its last stage, ResNet-50 has the same stride at half the cost.
_BASE_: [semi_cpu.yaml, ../_base_/heavy_erasing.yaml]
INPUT: {SIZE: [224, 112], EARLY_HEIGHTS: [128, 160, 192]}
AUGMENT: {PAD_PIXELS: 7}
MODEL:
  BACKBONE: resnet50
  resnet50: {last_stage_blocks: 0, frozen_stages: 2}
SOLVER: {EPOCHS: 12, STEPS_PER_EPOCH: 210, LR: 1.5e-3}
TEST: {MULTI_QUERY: false}
