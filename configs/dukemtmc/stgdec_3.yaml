_BASE_: stgdec_2.yaml
DATA: {D_COUNT: 24000}
