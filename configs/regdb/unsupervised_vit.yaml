_BASE_: semi_vit.yaml
DATA: {LABELED_BY: image, LABELED_RATIO: 0}
