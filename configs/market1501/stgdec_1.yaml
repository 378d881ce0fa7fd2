_BASE_: ide.yaml
DATA: {C_IMAGES: runs/generated/cyclegan_market1501, C_COUNT: 12000}
ASSIGNER: {NAME: stgdec}
