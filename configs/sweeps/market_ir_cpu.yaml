# Market-IR (simulated infrared), matched in encoder, augmentation and steps.
SET: {CONFIG: market_ir/semi_cpu.yaml}
METHODS:
  Uni, labelled only: {ASSIGNER.NAME: none}
  Uni, OTLA: {CONFIG: market_ir/otla_cpu.yaml}
  Uni, DPIS: {CONFIG: market_ir/dpis_cpu.yaml}
  Uni, ours: {}
  Uni, ours with growing images: {CONFIG: market_ir/semi_growing_cpu.yaml}
  All labels: {DATA.LABELED_BY: image}
  Bi 25%, labelled only: {DATA.LABELED_BY: image, DATA.LABELED_RATIO: 0.25, ASSIGNER.NAME: none}
  Bi 25%, labelled only with DPIS's losses: {CONFIG: market_ir/dpis_bi25_cpu.yaml, ASSIGNER.NAME: none}
  Bi 25%, DPIS: {CONFIG: market_ir/dpis_bi25_cpu.yaml}
  Bi 25%, ours: {DATA.LABELED_BY: image, DATA.LABELED_RATIO: 0.25}
PROTOCOLS: [all-search, indoor]
