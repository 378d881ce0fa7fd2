# Table 7 of the STGDEC paper (Zhu et al.): trained on one dataset, tested on the other.
METHODS:
  IDE from Market: {CONFIG: market1501/ide.yaml, DATA.ALSO_TEST: [dukemtmc]}
  IDE from Duke: {CONFIG: dukemtmc/ide.yaml, DATA.ALSO_TEST: [market1501]}
  LSRO from Market: {CONFIG: market1501/lsro.yaml, DATA.ALSO_TEST: [dukemtmc]}
  LSRO from Duke: {CONFIG: dukemtmc/lsro.yaml, DATA.ALSO_TEST: [market1501]}
  STGDEC-II from Market: {CONFIG: market1501/stgdec_2.yaml, DATA.ALSO_TEST: [dukemtmc]}
  STGDEC-II from Duke: {CONFIG: dukemtmc/stgdec_2.yaml, DATA.ALSO_TEST: [market1501]}
PROTOCOLS: [DukeMTMC-reID, Market-1501]
PUBLISHED:
  - {method: IDE from Market, protocol: DukeMTMC-reID, rank1: 25.8, mAP: 12.8}
  - {method: IDE from Duke, protocol: Market-1501, rank1: 34.4, mAP: 13.8}
  - {method: LSRO from Market, protocol: DukeMTMC-reID, rank1: 25.7, mAP: 12.8}
  - {method: LSRO from Duke, protocol: Market-1501, rank1: 35.3, mAP: 14.1}
  - {method: STGDEC-II from Market, protocol: DukeMTMC-reID, rank1: 26.5, mAP: 13.4}
  - {method: STGDEC-II from Duke, protocol: Market-1501, rank1: 35.9, mAP: 14.0}
