# Changes for DPIS with some labels in both modalities. The authors released no code for this: it is a reconstruction.
DATA: {LABELED_BY: image}
ASSIGNER:
  WARMUP_SHARE: 0.25
  dpis: {marginal: labeled, training_mode: false} # the network has seen both modalities
LOSS:
  # No discriminator: in OTLA's ablation it hurts once infrared labels are true.
  NAMES: [cross_entropy, triplet, prediction_alignment, noise_calibration, unreliable_anchor]
  cross_entropy: {modality_weights: [1, 1]}
  triplet: {reliable_from: 0.9} # a wrong label is nearly always the hardest positive
