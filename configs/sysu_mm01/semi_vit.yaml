_BASE_: [../_base_/anchored_vit.yaml, ../_base_/across_modalities.yaml]
DATA: {NAME: sysu_mm01, LABELED_BY: modality}
INPUT: {SIZE: [288, 144]}
SOLVER: {STEPS_PER_EPOCH: 400}
