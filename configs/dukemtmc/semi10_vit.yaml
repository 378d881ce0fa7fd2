_BASE_: ../_base_/anchored_vit.yaml
DATA: {NAME: dukemtmc, LABELED_RATIO: 0.1}
