# DPIS's settings on SYSU-MM01. Unless a row says otherwise, only visible images are labeled.
METHODS:
  OTLA: {CONFIG: sysu_mm01/otla.yaml}
  DPIS: {CONFIG: sysu_mm01/dpis_uni.yaml}
  DPIS at 10% of both: {CONFIG: sysu_mm01/dpis_bi10.yaml}
  DPIS at 25% of both: {CONFIG: sysu_mm01/dpis_bi25.yaml}
  DPIS at 50% of both: {CONFIG: sysu_mm01/dpis_bi50.yaml}
  Ours: {CONFIG: sysu_mm01/semi_r50.yaml}
  Ours with no labels: {CONFIG: sysu_mm01/unsupervised_r50.yaml}
  Ours with all labels: {CONFIG: sysu_mm01/supervised_r50.yaml}
PROTOCOLS: [all-search, indoor]
PUBLISHED:
  - {method: OTLA, protocol: all-search, rank1: 48.2, mAP: 43.9}
  - {method: OTLA, protocol: indoor, rank1: 47.4, mAP: 56.8}
  - {method: DPIS, protocol: all-search, rank1: 58.4, mAP: 55.6}
  - {method: DPIS, protocol: indoor, rank1: 63.0, mAP: 70.0}
  - {method: MUCG (second-hand), protocol: all-search, rank1: 68.8, mAP: 65.9}
  - {method: MUCG (second-hand), protocol: indoor, rank1: 77.4, mAP: 81.0}
  - {method: BUC with no labels, protocol: all-search, rank1: 8.2, mAP: 3.2}
  - {method: BUC with no labels, protocol: indoor, rank1: 12.5, mAP: 6.0}
  - {method: SpCL with no labels, protocol: all-search, rank1: 18.7, mAP: 11.4}
  - {method: SpCL with no labels, protocol: indoor, rank1: 27.1, mAP: 20.9}
  - {method: MetaCam with no labels, protocol: all-search, rank1: 14.7, mAP: 9.3}
  - {method: MetaCam with no labels, protocol: indoor, rank1: 23.9, mAP: 17.1}
  - {method: HCD with no labels, protocol: all-search, rank1: 18.0, mAP: 17.9}
  - {method: HCD with no labels, protocol: indoor, rank1: 24.4, mAP: 28.8}
  - {method: H2H with no labels, protocol: all-search, rank1: 25.5, mAP: 25.2}
  - {method: OTLA with no labels, protocol: all-search, rank1: 29.9, mAP: 27.1}
  - {method: OTLA with no labels, protocol: indoor, rank1: 29.8, mAP: 38.8}
  - {method: PGM with no labels (second-hand), protocol: all-search, rank1: 57.3, mAP: 51.8}
  - {method: PGM with no labels (second-hand), protocol: indoor, rank1: 56.2, mAP: 62.7}
  - {method: RPNR with no labels (second-hand), protocol: all-search, rank1: 65.2, mAP: 60.0}
  - {method: RPNR with no labels (second-hand), protocol: indoor, rank1: 68.9, mAP: 74.4}
  - {method: BMIL with no labels (second-hand), protocol: all-search, rank1: 67.1, mAP: 63.1}
  - {method: BMIL with no labels (second-hand), protocol: indoor, rank1: 75.0, mAP: 78.6}
  - {method: DEEN with all labels (second-hand), protocol: all-search, rank1: 74.7, mAP: 71.8}
  - {method: DEEN with all labels (second-hand), protocol: indoor, rank1: 80.3, mAP: 83.3}
