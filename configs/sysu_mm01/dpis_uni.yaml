_BASE_: [otla.yaml, ../_base_/dpis.yaml]
ASSIGNER:
  dpis: {eps: 0.6}
