_BASE_: ../_base_/anchored_vit.yaml
DATA: {NAME: market1501, LABELED_RATIO: 0.1}
