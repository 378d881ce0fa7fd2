# Table 1 of the STGDEC paper (Zhu et al.). Tables 1 to 6 share a directory, so a run is trained once.
OUTPUT_DIR: runs/sweeps/stgdec
METHODS:
  IDE: {CONFIG: "{DATA.NAME}/ide.yaml"}
  LSRO: {CONFIG: "{DATA.NAME}/lsro.yaml"}
  STGDEC-I: {CONFIG: "{DATA.NAME}/stgdec_1.yaml"}
GRID:
  DATA.NAME: [market1501, dukemtmc]
PUBLISHED:
  - {method: IDE, DATA.NAME: market1501, rank1: 73.69, mAP: 51.48}
  - {method: IDE, DATA.NAME: dukemtmc, rank1: 65.22, mAP: 44.99}
  - {method: LSRO, DATA.NAME: market1501, rank1: 78.06, mAP: 56.23}
  - {method: LSRO, DATA.NAME: dukemtmc, rank1: 67.68, mAP: 47.13}
  - {method: STGDEC-I, DATA.NAME: market1501, rank1: 78.39, mAP: 57.02}
  - {method: STGDEC-I, DATA.NAME: dukemtmc, rank1: 67.87, mAP: 48.03}
