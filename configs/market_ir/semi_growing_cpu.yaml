# semi_cpu.yaml with progressive resizing and false-negative masking, for the same steps.
_BASE_: semi_cpu.yaml
INPUT: {SIZE: [192, 96], EARLY_HEIGHTS: [128, 160]}
LOSS:
  cluster_memory: {lookalikes: 3}
  proxies: {lookalikes: 3}
