_BASE_: lsro.yaml
ASSIGNER:
  NAME: pseudo_label
  WARMUP_SHARE: 0.4 # 20 epochs
  pseudo_label: {weight: 0.1}
