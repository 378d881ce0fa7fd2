# semi_cpu.yaml for 50 minutes on two cores without bfloat16. It assigns labels less often, and freezes one more stage.
_BASE_: [semi_cpu.yaml, ../_base_/heavy_erasing.yaml]
AUGMENT: {ERASE_PROB: 0.6}
MODEL:
  resnet18: {frozen_stages: 2}
SOLVER: {EPOCHS: 9, STEPS_PER_EPOCH: 220, LR: 3e-3}
TEST: {MULTI_QUERY: false}
