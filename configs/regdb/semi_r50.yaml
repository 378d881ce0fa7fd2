_BASE_: [../_base_/anchored_r50.yaml, ../_base_/across_modalities.yaml]
DATA: {NAME: regdb, LABELED_BY: modality}
INPUT: {SIZE: [288, 144]}
SOLVER: {STEPS_PER_EPOCH: 200}
