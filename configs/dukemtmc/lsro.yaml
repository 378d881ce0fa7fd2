_BASE_: ide.yaml
DATA: {D_IMAGES: runs/generated/dcgan_dukemtmc, D_COUNT: 24000}
ASSIGNER: {NAME: lsro}
