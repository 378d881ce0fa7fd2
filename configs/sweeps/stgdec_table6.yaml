# Table 6 of the STGDEC paper (Zhu et al.). Tables 1 to 6 share a directory, so a run is trained once.
OUTPUT_DIR: runs/sweeps/stgdec
METHODS:
  D 12k all-in-one: {CONFIG: "{DATA.NAME}/all_in_one.yaml", DATA.D_COUNT: 12000}
  D 12k pseudo-label: {CONFIG: "{DATA.NAME}/pseudo_label.yaml", DATA.D_COUNT: 12000}
  D 12k LSRO: {CONFIG: "{DATA.NAME}/lsro.yaml", DATA.D_COUNT: 12000}
  C 12k LSRO: {CONFIG: "{DATA.NAME}/stgdec_1.yaml", ASSIGNER.NAME: lsro}
  LSRO: {CONFIG: "{DATA.NAME}/lsro.yaml"}
  STGDEC-I: {CONFIG: "{DATA.NAME}/stgdec_1.yaml"}
GRID:
  DATA.NAME: [market1501, dukemtmc]
PUBLISHED:
  - {method: D 12k all-in-one, DATA.NAME: market1501, rank1: 75.33, mAP: 52.82}
  - {method: D 12k pseudo-label, DATA.NAME: market1501, rank1: 76.07, mAP: 53.56}
  - {method: D 12k LSRO, DATA.NAME: market1501, rank1: 76.81, mAP: 55.32}
  - {method: C 12k LSRO, DATA.NAME: market1501, rank1: 76.91, mAP: 55.73}
  - {method: C 12k LSRO, DATA.NAME: dukemtmc, rank1: 66.07, mAP: 46.25}
  - {method: LSRO, DATA.NAME: market1501, rank1: 78.06, mAP: 56.23}
  - {method: LSRO, DATA.NAME: dukemtmc, rank1: 67.68, mAP: 47.13}
  - {method: STGDEC-I, DATA.NAME: market1501, rank1: 78.39, mAP: 57.02}
  - {method: STGDEC-I, DATA.NAME: dukemtmc, rank1: 67.87, mAP: 48.03}
