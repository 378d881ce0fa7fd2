# DPIS (Shi et al., 2023), uni-semi-supervised. Cross-entropy weighted by confidence is its noise label penalty.
_BASE_: otla.yaml
SAMPLER: {CHANNEL_VIEW: true}
ASSIGNER: {NAME: dpis}
LOSS:
  NAMES: [cross_entropy, triplet, modality_discriminator, prediction_alignment, noise_calibration, unreliable_anchor]
