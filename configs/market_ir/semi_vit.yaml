_BASE_: [../_base_/anchored_vit.yaml, ../_base_/across_modalities.yaml]
DATA: {NAME: market_ir, LABELED_BY: modality}
