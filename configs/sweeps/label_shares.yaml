# Accuracy against the fraction of labels, on synthetic identities.
SET: {CONFIG: demo.yaml}
METHODS:
  Labelled only: {ASSIGNER.NAME: none}
  Ours: {}
GRID:
  DATA.LABELED_RATIO: [0.1, 0.25, 0.5]
REPEAT:
  SEED: [0, 1]
