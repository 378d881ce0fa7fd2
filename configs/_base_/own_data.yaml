# Changes for a user's own crops. The batch size, step count and neighborhoods follow the size of the data.
DATA: {NAME: custom}
AUGMENT: {DYE_PROB: 0.6, DYE_STRENGTH: 0.6, DYE_FIT: 0.85} # only where there are infrared images
SAMPLER: {BATCH_SIZE: 0, BALANCE: modality}
ASSIGNER:
  anchored: {fit_to_data: true, pace: [0.3, 1]}
SOLVER: {EPOCHS: 12, STEPS_PER_EPOCH: 0, PASS_STEPS: [25, 1500]}
