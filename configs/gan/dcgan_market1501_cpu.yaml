_BASE_: dcgan_market1501.yaml
INPUT: {SIZE: [64, 32]}
TASK:
  dcgan: {width: 32, kernel: 4, generator_updates: 1}
SOLVER: {EPOCHS: 20, LR: 4e-4, SCHEDULE: linear, MILESTONE_SHARES: [0.6]}
GENERATE: {QUALITY_IMAGES: 500}
OUTPUT_DIR: runs/generated/dcgan_market1501_cpu
