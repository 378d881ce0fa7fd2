_BASE_: cyclegan_market1501_cpu.yaml
DATA: {NAME: synthetic}
MODEL: {PRETRAINED: false}
TASK:
  cyclegan: {source: synthetic_elsewhere, blocks: 2}
SOLVER: {EPOCHS: 4, STEPS_PER_EPOCH: 120}
GENERATE: {COUNT: 800, QUALITY_ENCODER: small_cnn, QUALITY_IMAGES: 200}
OUTPUT_DIR: runs/generated/cyclegan_synthetic
