# Your own crops, on a GPU: reid train --config-file custom_gpu.yaml DATA.ROOT <CSV file or directory>
_BASE_: [_base_/anchored_vit.yaml, _base_/own_data.yaml]
