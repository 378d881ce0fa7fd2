_BASE_: [dpis_cpu.yaml, ../_base_/dpis_bi.yaml]
DATA: {LABELED_RATIO: 0.25}
ASSIGNER: {WARMUP_SHARE: 0.4, MIRROR: true}
