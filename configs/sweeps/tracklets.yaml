# Synthetic tracklets of 20 near-identical frames, with one labeled frame per identity.
SET:
  CONFIG: demo.yaml
  DATA: {LABELED_RATIO: 0.00625, synthetic: {people: 60, test_people: 100, sightings: 2, frames: 20}}
  ASSIGNER.anchored: {neighbors: [2, 8], smoothing: [1, 2]}
  SOLVER.EPOCHS: 6
METHODS:
  Tracklets hidden: {DATA.USE_TRACKLETS: false}
  Tracklets used: {}
