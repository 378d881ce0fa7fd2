_BASE_: [../_base_/anchored_r50.yaml, ../_base_/heavy_erasing.yaml]
DATA: {NAME: market1501, LABELED_RATIO: 0.25}
