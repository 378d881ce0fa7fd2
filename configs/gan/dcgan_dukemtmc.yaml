_BASE_: ../_base_/dcgan.yaml
DATA: {NAME: dukemtmc}
OUTPUT_DIR: runs/generated/dcgan_dukemtmc
