# A shortened two-core recipe on Market-1501: with no labels, with simulated answers, and with named images.
# `python -m benchmarks.review answers` writes the answers, which are about the pseudo-labels of the first method's run.
SET:
  CONFIG: market1501/semi_cpu.yaml
  DATA.LABELED_RATIO: 0
  INPUT: {SIZE: [96, 48], EARLY_HEIGHTS: []}
  AUGMENT.PAD_PIXELS: 3
  MODEL.resnet18.frozen_stages: 2
  SOLVER: {EPOCHS: 7, STEPS_PER_EPOCH: 90, LR: 3e-3}
  TEST: {MIRROR: false, MULTI_QUERY: false}
METHODS:
  No answers: {}
  1,000 answers: {DATA.CONSTRAINTS_FILE: runs/answers/1000.csv}
  1,000 named images: {DATA.LABELED_RATIO: 0.0773}
