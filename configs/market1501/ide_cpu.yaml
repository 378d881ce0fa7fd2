# The IDE baseline for two cores. sweeps/stgdec_cpu.yaml adds the generated images.
_BASE_: [ide.yaml, ../_base_/two_cores.yaml]
DATA: {ALSO_TEST: [viper]}
INPUT: {SIZE: [96, 48]}
AUGMENT: {CROP_SHARE: [1, 1], PAD_PIXELS: 3}
MODEL: {NECK: batch_norm, DROPOUT: 0.5}
SOLVER: {EPOCHS: 2, OPTIMIZER: muon, LR: 2e-3, HEAD_LR_FACTOR: 0.5, WEIGHT_DECAY: 0.05, SCHEDULE: linear, WARMUP_SHARE: 0.1, MILESTONE_SHARES: []}
