_BASE_: ../_base_/market_ir_cpu.yaml
ASSIGNER: {NAME: otla, MIRROR: false}
LOSS:
  NAMES: [cross_entropy, triplet, modality_discriminator, prediction_alignment]
  cross_entropy: {smoothing: 0, modality_weights: [1, 0.1]}
  triplet: {margin: 0.3, modality_weights: [1, 0.5]}
  modality_discriminator: {ramp_share: 1.0}
SOLVER: {HEAD_LR_FACTOR: 0.4} # at the shared rate, the classifier that labels the images is too noisy
