# semi10_vit.yaml for two CPU cores: smaller images, and fewer tokens, trained blocks and steps.
_BASE_: semi10_vit.yaml
COMPILE: false
INPUT: {SIZE: [192, 96], EARLY_HEIGHTS: [128, 160]}
AUGMENT: {PAD_PIXELS: 6}
MODEL:
  clip_vit_b16: {frozen_blocks: 2, token_dropout: 0.2}
SOLVER: {EPOCHS: 6, STEPS_PER_EPOCH: 220}
TEST: {MULTI_QUERY: false}
