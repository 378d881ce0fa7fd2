_BASE_: ../_base_/anchored_r50.yaml
DATA: {NAME: dukemtmc, LABELED_RATIO: 0.25}
