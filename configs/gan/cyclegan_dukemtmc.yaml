_BASE_: ../_base_/cyclegan.yaml
DATA: {NAME: dukemtmc}
TASK:
  cyclegan: {source: market1501, source_images: 1645, target_images: 1472}
OUTPUT_DIR: runs/generated/cyclegan_dukemtmc
