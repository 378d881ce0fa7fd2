# The demo across modalities: every visible image is labelled, and no simulated infrared one.
_BASE_: [demo.yaml, _base_/across_modalities.yaml]
DATA:
  LABELED_BY: modality
  LABELED_RATIO: 1
  synthetic: {infrared: true}
