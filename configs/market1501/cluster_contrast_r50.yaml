_BASE_: ../_base_/cluster_contrast.yaml
DATA: {NAME: market1501}
