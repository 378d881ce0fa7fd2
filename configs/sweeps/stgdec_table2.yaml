# Table 2 of the STGDEC paper (Zhu et al.). Tables 1 to 6 share a directory, so a run is trained once.
OUTPUT_DIR: runs/sweeps/stgdec
METHODS:
  IDE: {CONFIG: "{DATA.NAME}/ide.yaml"}
  LSRO: {CONFIG: "{DATA.NAME}/lsro.yaml"}
  STGDEC-II: {CONFIG: "{DATA.NAME}/stgdec_2.yaml"}
GRID:
  DATA.NAME: [market1501, dukemtmc]
PUBLISHED:
  - {method: IDE, DATA.NAME: market1501, rank1: 73.69, mAP: 51.48}
  - {method: IDE, DATA.NAME: dukemtmc, rank1: 65.22, mAP: 44.99}
  - {method: LSRO, DATA.NAME: market1501, rank1: 78.06, mAP: 56.23}
  - {method: LSRO, DATA.NAME: dukemtmc, rank1: 67.68, mAP: 47.13}
  - {method: STGDEC-II, DATA.NAME: market1501, rank1: 78.27, mAP: 56.83}
  - {method: STGDEC-II, DATA.NAME: dukemtmc, rank1: 67.77, mAP: 47.87}
