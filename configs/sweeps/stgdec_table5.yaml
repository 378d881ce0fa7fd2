# Table 5 of the STGDEC paper (Zhu et al.). Tables 1 to 6 share a directory, so a run is trained once.
OUTPUT_DIR: runs/sweeps/stgdec
METHODS:
  D 24k all-in-one: {CONFIG: "{DATA.NAME}/all_in_one.yaml"}
  D 24k pseudo-label: {CONFIG: "{DATA.NAME}/pseudo_label.yaml"}
  D LSRO and C LSRO: {CONFIG: "{DATA.NAME}/stgdec_2.yaml", ASSIGNER.FOR_D_IMAGES: lsro, ASSIGNER.FOR_C_IMAGES: lsro}
  D all-in-one and C LSRO: {CONFIG: "{DATA.NAME}/stgdec_2.yaml", ASSIGNER.FOR_D_IMAGES: all_in_one, ASSIGNER.FOR_C_IMAGES: lsro}
  D all-in-one and C all-in-one: {CONFIG: "{DATA.NAME}/stgdec_2.yaml", ASSIGNER.FOR_D_IMAGES: all_in_one, ASSIGNER.FOR_C_IMAGES: all_in_one}
  LSRO: {CONFIG: "{DATA.NAME}/lsro.yaml"}
  STGDEC-II: {CONFIG: "{DATA.NAME}/stgdec_2.yaml"}
GRID:
  DATA.NAME: [market1501, dukemtmc]
PUBLISHED:
  - {method: D 24k all-in-one, DATA.NAME: market1501, rank1: 76.63, mAP: 55.12}
  - {method: D 24k pseudo-label, DATA.NAME: market1501, rank1: 75.80, mAP: 53.03}
  - {method: D LSRO and C LSRO, DATA.NAME: market1501, rank1: 77.35, mAP: 55.92}
  - {method: D LSRO and C LSRO, DATA.NAME: dukemtmc, rank1: 66.83, mAP: 46.73}
  - {method: D all-in-one and C LSRO, DATA.NAME: market1501, rank1: 76.75, mAP: 55.23}
  - {method: D all-in-one and C LSRO, DATA.NAME: dukemtmc, rank1: 67.30, mAP: 46.89}
  - {method: D all-in-one and C all-in-one, DATA.NAME: market1501, rank1: 77.51, mAP: 55.72}
  - {method: D all-in-one and C all-in-one, DATA.NAME: dukemtmc, rank1: 67.40, mAP: 47.05}
  - {method: LSRO, DATA.NAME: market1501, rank1: 78.06, mAP: 56.23}
  - {method: LSRO, DATA.NAME: dukemtmc, rank1: 67.68, mAP: 47.13}
  - {method: STGDEC-II, DATA.NAME: market1501, rank1: 78.27, mAP: 56.83}
  - {method: STGDEC-II, DATA.NAME: dukemtmc, rank1: 67.77, mAP: 47.87}
