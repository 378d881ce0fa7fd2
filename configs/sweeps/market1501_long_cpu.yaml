# The 90-minute recipe on Market-1501, with a tenth of the labels and with all.
SET: {CONFIG: market1501/semi_long_cpu.yaml}
METHODS:
  10%: {}
  All labels: {DATA.LABELED_RATIO: 1}
  10%, light erasing: {CONFIG: market1501/zoo.yaml}
  All labels, light erasing: {CONFIG: market1501/zoo.yaml, DATA.LABELED_RATIO: 1}
