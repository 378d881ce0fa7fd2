# The default method on a tenth of Market-1501's labels, for two CPU cores.
_BASE_: [../_base_/anchored_tuned.yaml, ../_base_/two_cores.yaml]
DATA: {NAME: market1501, LABELED_RATIO: 0.1}
INPUT: {SIZE: [192, 96], EARLY_HEIGHTS: [128, 160]} # larger than the crops: a finer feature map is worth more than more steps
AUGMENT: {PAD_PIXELS: 6}
SOLVER: {EPOCHS: 15, STEPS_PER_EPOCH: 140}
