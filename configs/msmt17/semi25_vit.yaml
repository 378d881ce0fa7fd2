_BASE_: semi10_vit.yaml
DATA: {LABELED_RATIO: 0.25}
