_BASE_: ../_base_/otla.yaml
DATA: {NAME: sysu_mm01}
LOSS:
  modality_discriminator: {ramp_share: 0.035}
SOLVER: {STEPS_PER_EPOCH: 696}
