# DPIS's first stage: clusters within each modality, for ASSIGNER.dpis.clusters_file to read.
_BASE_: ../_base_/cluster_contrast.yaml
DATA: {NAME: regdb}
INPUT: {SIZE: [288, 144]}
AUGMENT: {CHANNEL_COPY_PROB: 0.5}
MODEL: {SEPARATE_STEMS: true}
ASSIGNER:
  cluster: {eps: 0.3, per_modality: true}
LOSS:
  cluster_memory: {momentum: 0.2}
SOLVER: {STEPS_PER_EPOCH: 100}
