_BASE_: ../_base_/otla.yaml
DATA: {NAME: regdb}
LOSS:
  modality_discriminator: {ramp_share: 0.038}
SOLVER: {STEPS_PER_EPOCH: 129}
