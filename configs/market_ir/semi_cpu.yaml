_BASE_: ../_base_/market_ir_cpu.yaml
