# The ResNet-50 recipes on Market-1501, for a GPU.
METHODS:
  Ours at 10%: {CONFIG: market1501/semi10_r50.yaml}
  Ours at 25%: {CONFIG: market1501/semi25_r50.yaml}
  Ours at 50%: {CONFIG: market1501/semi50_r50.yaml}
  Bag of Tricks: {CONFIG: market1501/bot_r50.yaml}
  Cluster Contrast: {CONFIG: market1501/cluster_contrast_r50.yaml}
PUBLISHED:
  - {method: Bag of Tricks, rank1: 94.5, mAP: 85.9}
  - {method: Cluster Contrast, rank1: 92.5, mAP: 82.5}
