# CycleGAN at its authors' settings, which the STGDEC paper keeps.
TASK: {NAME: cyclegan}
INPUT: {SIZE: [256, 256], RESIZE: bicubic}
AUGMENT: {PAD_PIXELS: 0, CROP_SHARE: [0.895, 0.895], ERASE_PROB: 0} # 256 of 286 pixels
SAMPLER: {BATCH_SIZE: 1}
SOLVER: {EPOCHS: 200, LR: 2e-4, SCHEDULE: linear, WARMUP_SHARE: 0, MILESTONE_SHARES: [0.5]}
GENERATE: {COUNT: 12000}
