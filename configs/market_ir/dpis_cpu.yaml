_BASE_: otla_cpu.yaml
ASSIGNER:
  NAME: dpis
  dpis: {networks: 1, k1: 12, k2: 3}
LOSS:
  NAMES: [cross_entropy, triplet, modality_discriminator, prediction_alignment, noise_calibration, unreliable_anchor]
