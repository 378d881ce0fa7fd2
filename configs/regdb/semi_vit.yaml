_BASE_: [../_base_/anchored_vit.yaml, ../_base_/across_modalities.yaml]
DATA: {NAME: regdb, LABELED_BY: modality}
INPUT: {SIZE: [288, 144]}
