# Erases a large part of most images and keeps their brightness, so that no single patch identifies a person.
AUGMENT: {BRIGHTNESS: 0.05, ERASE_PROB: 0.8, ERASE_AREA: [0.1, 0.45]}
SOLVER: {WEIGHT_DECAY: 0.2}
