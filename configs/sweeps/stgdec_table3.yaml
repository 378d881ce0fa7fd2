# Table 3 of the STGDEC paper (Zhu et al.). Tables 1 to 6 share a directory, so a run is trained once.
OUTPUT_DIR: runs/sweeps/stgdec
METHODS:
  IDE: {CONFIG: "{DATA.NAME}/ide.yaml"}
  LSRO: {CONFIG: "{DATA.NAME}/lsro.yaml"}
  STGDEC-I: {CONFIG: "{DATA.NAME}/stgdec_1.yaml"}
  STGDEC-II: {CONFIG: "{DATA.NAME}/stgdec_2.yaml"}
  STGDEC-III: {CONFIG: "{DATA.NAME}/stgdec_3.yaml"}
GRID:
  DATA.NAME: [market1501]
PROTOCOLS: [single query, multi-query]
PUBLISHED:
  - {method: IDE, DATA.NAME: market1501, rank1: 73.69, mAP: 51.48}
  - {method: LSRO, DATA.NAME: market1501, rank1: 78.06, mAP: 56.23}
  - {method: STGDEC-I, DATA.NAME: market1501, rank1: 78.39, mAP: 57.02}
  - {method: STGDEC-II, DATA.NAME: market1501, rank1: 78.27, mAP: 56.83}
  - {method: STGDEC-III, DATA.NAME: market1501, rank1: 78.57, mAP: 57.07}
  - {method: IDE, DATA.NAME: market1501, protocol: multi-query, rank1: 81.47, mAP: 63.95}
  - {method: LSRO, DATA.NAME: market1501, protocol: multi-query, rank1: 85.12, mAP: 68.52}
  - {method: STGDEC-I, DATA.NAME: market1501, protocol: multi-query, rank1: 85.67, mAP: 69.13}
  - {method: STGDEC-II, DATA.NAME: market1501, protocol: multi-query, rank1: 85.52, mAP: 69.05}
  - {method: STGDEC-III, DATA.NAME: market1501, protocol: multi-query, rank1: 86.25, mAP: 69.49}
