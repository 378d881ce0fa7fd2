# Table 4 of the STGDEC paper (Zhu et al.). Tables 1 to 6 share a directory, so a run is trained once.
OUTPUT_DIR: runs/sweeps/stgdec
METHODS:
  IDE: {CONFIG: "{DATA.NAME}/ide.yaml"}
  LSRO: {CONFIG: "{DATA.NAME}/lsro.yaml"}
  STGDEC-I: {CONFIG: "{DATA.NAME}/stgdec_1.yaml"}
  STGDEC-II: {CONFIG: "{DATA.NAME}/stgdec_2.yaml"}
  STGDEC-III: {CONFIG: "{DATA.NAME}/stgdec_3.yaml"}
GRID:
  DATA.NAME: [dukemtmc]
PUBLISHED:
  - {method: IDE, DATA.NAME: dukemtmc, rank1: 65.22, mAP: 44.99}
  - {method: LSRO, DATA.NAME: dukemtmc, rank1: 67.68, mAP: 47.13}
  - {method: STGDEC-I, DATA.NAME: dukemtmc, rank1: 67.87, mAP: 48.03}
  - {method: STGDEC-II, DATA.NAME: dukemtmc, rank1: 67.77, mAP: 47.87}
  - {method: STGDEC-III, DATA.NAME: dukemtmc, rank1: 69.28, mAP: 48.42}
