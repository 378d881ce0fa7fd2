_BASE_: ../_base_/dcgan.yaml
DATA: {NAME: market1501}
OUTPUT_DIR: runs/generated/dcgan_market1501
