_BASE_: ../_base_/ide.yaml
DATA: {NAME: dukemtmc}
