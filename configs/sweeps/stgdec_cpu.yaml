# STGDEC's comparison on two cores, with the paper's counts and the same passes over the real images in every row.
SET: {CONFIG: market1501/ide_cpu.yaml}
METHODS:
  IDE: {}
  LSRO: {ASSIGNER.NAME: lsro, DATA.D_IMAGES: runs/generated/dcgan_market1501_cpu}
  All-in-one: {ASSIGNER.NAME: all_in_one, DATA.D_IMAGES: runs/generated/dcgan_market1501_cpu}
  Pseudo-label:
    ASSIGNER: {NAME: pseudo_label, WARMUP_SHARE: 0.2, pseudo_label: {weight: 0.1}}
    SOLVER: {EPOCHS: 5, STEPS_PER_EPOCH: 168} # the first is all real images, so these make two passes too
    DATA.D_IMAGES: runs/generated/dcgan_market1501_cpu
  STGDEC-I: {ASSIGNER.NAME: stgdec, DATA.C_IMAGES: runs/generated/cyclegan_market1501_cpu}
  STGDEC-II:
    ASSIGNER.NAME: stgdec
    DATA.C_IMAGES: runs/generated/cyclegan_market1501_cpu
    DATA.D_IMAGES: runs/generated/dcgan_market1501_cpu
    DATA.D_COUNT: 12000
  STGDEC-III:
    ASSIGNER.NAME: stgdec
    DATA.C_IMAGES: runs/generated/cyclegan_market1501_cpu
    DATA.D_IMAGES: runs/generated/dcgan_market1501_cpu
REPEAT:
  SEED: [0, 1, 2]
PROTOCOLS: [single query, multi-query, VIPeR]
PUBLISHED:
  - {method: IDE, rank1: 73.69, mAP: 51.48}
  - {method: LSRO, rank1: 78.06, mAP: 56.23}
  - {method: STGDEC-I, rank1: 78.39, mAP: 57.02}
  - {method: STGDEC-II, rank1: 78.27, mAP: 56.83}
  - {method: STGDEC-III, rank1: 78.57, mAP: 57.07}
  - {method: All-in-one, rank1: 76.63, mAP: 55.12}
  - {method: Pseudo-label, rank1: 75.80, mAP: 53.03}
  - {method: IDE, protocol: multi-query, rank1: 81.47, mAP: 63.95}
  - {method: LSRO, protocol: multi-query, rank1: 85.12, mAP: 68.52}
  - {method: STGDEC-I, protocol: multi-query, rank1: 85.67, mAP: 69.13}
  - {method: STGDEC-II, protocol: multi-query, rank1: 85.52, mAP: 69.05}
  - {method: STGDEC-III, protocol: multi-query, rank1: 86.25, mAP: 69.49}
