# The recipe of the zoo's Market-1501 models: semi_long_cpu.yaml with light erasing.
_BASE_: semi_long_cpu.yaml
AUGMENT: {BRIGHTNESS: 0.2, ERASE_PROB: 0.5, ERASE_AREA: [0.02, 0.33]}
SOLVER: {WEIGHT_DECAY: 0.05}
