# The default method, with the settings that were tuned on Market-1501's held-out identities.
_BASE_: anchored.yaml
MODEL: {NECK: whitened}
ASSIGNER:
  anchored: {whitening: 0.4, enough_repeats: 100}
LOSS:
  cluster_memory: {lookalikes: 3}
  proxies: {lookalikes: 3}
SOLVER: {OPTIMIZER: muon, LR: 2e-3, HEAD_LR_FACTOR: 2, SCHEDULE: linear}
