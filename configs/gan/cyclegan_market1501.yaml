_BASE_: ../_base_/cyclegan.yaml
DATA: {NAME: market1501}
TASK:
  cyclegan: {source: dukemtmc, source_images: 1472, target_images: 1645}
OUTPUT_DIR: runs/generated/cyclegan_market1501
