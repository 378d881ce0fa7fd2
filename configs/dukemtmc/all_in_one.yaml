_BASE_: lsro.yaml
ASSIGNER: {NAME: all_in_one}
