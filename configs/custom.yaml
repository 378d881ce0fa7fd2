# Your own crops, on a CPU: reid train --config-file custom.yaml DATA.ROOT <CSV file or directory>
_BASE_: [_base_/anchored_tuned.yaml, _base_/two_cores.yaml, _base_/own_data.yaml]
SOLVER: {LR: 1e-3}
