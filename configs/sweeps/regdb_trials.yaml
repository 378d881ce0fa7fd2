# DPIS's settings on RegDB, with a model for each of the ten trials. Unless a row says otherwise, only visible images are labeled.
METHODS:
  OTLA: {CONFIG: regdb/otla.yaml}
  DPIS: {CONFIG: regdb/dpis_uni.yaml}
  DPIS at 10% of both: {CONFIG: regdb/dpis_bi10.yaml}
  DPIS at 25% of both: {CONFIG: regdb/dpis_bi25.yaml}
  DPIS at 50% of both: {CONFIG: regdb/dpis_bi50.yaml}
  Ours: {CONFIG: regdb/semi_r50.yaml}
  Ours with no labels: {CONFIG: regdb/unsupervised_r50.yaml}
  Ours with all labels: {CONFIG: regdb/supervised_r50.yaml}
REPEAT:
  DATA.regdb.trial: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
PROTOCOLS: [visible to thermal, thermal to visible]
PUBLISHED:
  - {method: OTLA, protocol: visible to thermal, rank1: 49.9, mAP: 41.8}
  - {method: OTLA, protocol: thermal to visible, rank1: 49.6, mAP: 42.8}
  - {method: DPIS, protocol: visible to thermal, rank1: 62.3, mAP: 53.2}
  - {method: DPIS, protocol: thermal to visible, rank1: 61.5, mAP: 52.7}
  - {method: MUCG (second-hand), protocol: visible to thermal, rank1: 86.9, mAP: 76.7}
  - {method: MUCG (second-hand), protocol: thermal to visible, rank1: 83.7, mAP: 74.1}
  - {method: BUC with no labels, protocol: visible to thermal, rank1: 4.7, mAP: 4.5}
  - {method: BUC with no labels, protocol: thermal to visible, rank1: 8.8, mAP: 6.0}
  - {method: SpCL with no labels, protocol: visible to thermal, rank1: 20.6, mAP: 17.3}
  - {method: SpCL with no labels, protocol: thermal to visible, rank1: 19.0, mAP: 16.6}
  - {method: MetaCam with no labels, protocol: visible to thermal, rank1: 23.1, mAP: 17.5}
  - {method: MetaCam with no labels, protocol: thermal to visible, rank1: 20.9, mAP: 16.5}
  - {method: HCD with no labels, protocol: visible to thermal, rank1: 10.8, mAP: 12.3}
  - {method: HCD with no labels, protocol: thermal to visible, rank1: 12.4, mAP: 13.7}
  - {method: H2H with no labels, protocol: visible to thermal, rank1: 14.1, mAP: 12.3}
  - {method: H2H with no labels, protocol: thermal to visible, rank1: 13.9, mAP: 12.7}
  - {method: OTLA with no labels, protocol: visible to thermal, rank1: 32.9, mAP: 29.7}
  - {method: OTLA with no labels, protocol: thermal to visible, rank1: 32.1, mAP: 28.6}
  - {method: PGM with no labels (second-hand), protocol: visible to thermal, rank1: 69.5, mAP: 65.4}
  - {method: PGM with no labels (second-hand), protocol: thermal to visible, rank1: 69.9, mAP: 65.2}
  - {method: RPNR with no labels (second-hand), protocol: visible to thermal, rank1: 90.9, mAP: 84.7}
  - {method: RPNR with no labels (second-hand), protocol: thermal to visible, rank1: 90.1, mAP: 83.2}
  - {method: BMIL with no labels (second-hand), protocol: visible to thermal, rank1: 94.3, mAP: 89.1}
  - {method: BMIL with no labels (second-hand), protocol: thermal to visible, rank1: 93.6, mAP: 88.5}
  - {method: DEEN with all labels (second-hand), protocol: visible to thermal, rank1: 91.1, mAP: 85.1}
  - {method: DEEN with all labels (second-hand), protocol: thermal to visible, rank1: 89.5, mAP: 83.4}
