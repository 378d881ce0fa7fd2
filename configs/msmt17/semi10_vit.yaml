_BASE_: ../_base_/anchored_vit.yaml
DATA: {NAME: msmt17, LABELED_RATIO: 0.1}
SOLVER: {STEPS_PER_EPOCH: 400}
