_BASE_: stgdec_1.yaml
DATA: {D_IMAGES: runs/generated/dcgan_dukemtmc, D_COUNT: 12000}
