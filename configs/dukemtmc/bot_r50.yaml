_BASE_: ../_base_/bag_of_tricks.yaml
DATA: {NAME: dukemtmc}
