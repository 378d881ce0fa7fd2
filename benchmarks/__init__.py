"""Side-by-side timings against torchreid and fast-reid: python -m benchmarks --help"""
