_BASE_: dcgan_market1501_cpu.yaml
DATA: {NAME: synthetic}
MODEL: {PRETRAINED: false}
TASK:
  dcgan: {width: 16}
SOLVER: {EPOCHS: 5, STEPS_PER_EPOCH: 150, LR: 1e-3}
GENERATE: {COUNT: 1600, QUALITY_ENCODER: small_cnn, QUALITY_IMAGES: 200}
OUTPUT_DIR: runs/generated/dcgan_synthetic
