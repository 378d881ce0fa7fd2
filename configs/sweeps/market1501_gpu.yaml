# The GPU recipes on Market-1501, the most important first.
METHODS:
  Ours, ViT, 10%: {CONFIG: market1501/semi10_vit.yaml}
  Ours, ViT, no labels: {CONFIG: market1501/unsupervised_vit.yaml}
  Ours, ResNet-50, 10%: {CONFIG: market1501/semi10_r50.yaml}
  Bag of Tricks: {CONFIG: market1501/bot_r50.yaml}
  Cluster Contrast: {CONFIG: market1501/cluster_contrast_r50.yaml}
  Ours, ViT, all labels: {CONFIG: market1501/supervised_vit.yaml}
  Ours, ViT, 25%: {CONFIG: market1501/semi25_vit.yaml}
  Ours, ViT, 50%: {CONFIG: market1501/semi50_vit.yaml}
  Ours, ViT for two cores, 10%: {CONFIG: market1501/semi10_vit_cpu.yaml}
PUBLISHED:
  - {method: Bag of Tricks, rank1: 94.5, mAP: 85.9}
  - {method: Cluster Contrast, rank1: 92.5, mAP: 82.5}
