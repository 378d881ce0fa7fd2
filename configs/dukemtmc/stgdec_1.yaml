_BASE_: ide.yaml
DATA: {C_IMAGES: runs/generated/cyclegan_dukemtmc, C_COUNT: 12000}
ASSIGNER: {NAME: stgdec}
