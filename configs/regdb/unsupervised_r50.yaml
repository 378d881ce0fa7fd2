_BASE_: semi_r50.yaml
DATA: {LABELED_BY: image, LABELED_RATIO: 0}
