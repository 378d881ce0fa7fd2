_BASE_: demo.yaml
AUGMENT: {BRIGHTNESS: 0.4, ERASE_PROB: 0.7}
ASSIGNER: {NAME: freematch, WARMUP_SHARE: 0.2}
LOSS: {NAMES: [cross_entropy, triplet]}
