# One two-core recipe on Market-1501, from no labels to all.
SET: {CONFIG: market1501/semi_cpu.yaml}
METHODS:
  No labels: {DATA.LABELED_RATIO: 0}
  One image a person: {DATA.LABELED_RATIO: 0.05806}
  10%, labelled only: {ASSIGNER.NAME: none}
  10%, no camera labels: {DATA.USE_CAMERAS: false}
  10%: {}
  10%, for a CPU without bfloat16: {CONFIG: market1501/semi_float32_cpu.yaml}
  25%: {DATA.LABELED_RATIO: 0.25}
  A third of the people: {DATA.LABELED_BY: identity, DATA.LABELED_RATIO: 0.3333}
  50%: {DATA.LABELED_RATIO: 0.5}
  All labels: {DATA.LABELED_RATIO: 1}
PROTOCOLS: [single query, multi-query]
