# Changes to the default method for visible and infrared images.
AUGMENT: {CHANNEL_COPY_PROB: 0.1, DYE_PROB: 0.7, DYE_STRENGTH: 0.6, DYE_FIT: 0.85}
SAMPLER: {BALANCE: modality}
ASSIGNER:
  WARMUP_SHARE: 0.15
  MIRROR: true
  anchored:
    group: modality
    whitening: 0.5
    neighbors: [8, 16]
    smoothing: [4, 1]
    min_share: 0
    min_reach: 0.1
    pace: [0.1, 1]
LOSS:
  proxies: {per: modality}
