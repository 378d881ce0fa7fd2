# Only the training half of VIPeR's first split is translated.
_BASE_: cyclegan_market1501.yaml
INPUT: {SIZE: [128, 64]}
SAMPLER: {BATCH_SIZE: 2}
TASK:
  cyclegan: {source: viper, source_images: 0, target_images: 0, width: 16, blocks: 2, halvings: 2, retouch: true, cycle_weight: 3, identity_weight: 0.5}
SOLVER: {EPOCHS: 10, STEPS_PER_EPOCH: 150, LR: 8e-4}
GENERATE: {QUALITY_IMAGES: 500}
OUTPUT_DIR: runs/generated/cyclegan_market1501_cpu
