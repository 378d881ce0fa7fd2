PYTHON ?= python$(shell cat .python-version)
GPU_PYTHON ?= python3
BIN := .venv/bin
resuming = $(if $(wildcard $(1)/config.yaml),--resume)

.PHONY: install demo demo-generated test lint benchmark gpu-check gpu-recipes

install: .venv/installed

.venv/installed: pyproject.toml setup.py .python-version
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/reid demo

demo-generated: install
	$(BIN)/python tools/generate.py --config-file gan/dcgan_synthetic.yaml $(call resuming,runs/generated/dcgan_synthetic)
	$(BIN)/python tools/generate.py --config-file gan/cyclegan_synthetic.yaml $(call resuming,runs/generated/cyclegan_synthetic)
	$(BIN)/python tools/train.py --config-file synthetic/stgdec.yaml

test: install
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q --numprocesses 2 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: install
	$(BIN)/python -m pip install --quiet --no-deps --requirement benchmarks/requirements.txt
	$(BIN)/python -m benchmarks

# The two GPU targets install nothing: they use $(GPU_PYTHON) and its packages as they are.
gpu-check gpu-recipes: export PYTHONPATH := $(CURDIR):$(PYTHONPATH)

gpu-check:
	$(GPU_PYTHON) -c "import sys, torch; torch.cuda.is_available() or sys.exit('PyTorch sees no CUDA device.')"
	timeout 240 $(GPU_PYTHON) -m pytest -q -m cuda --numprocesses 8 tests/engine tests/deploy
	timeout 300 $(GPU_PYTHON) -m benchmarks --tables comparisons utilization --jobs train embed

# Trains and tests the GPU recipes on Market-1501, JOBS at a time, for PIECE seconds. Run it again to resume.
PIECE ?= 540
JOBS ?= 2

gpu-recipes:
	timeout $(PIECE) $(GPU_PYTHON) -m reid_toolkit sweep sweeps/market1501_gpu.yaml --jobs $(JOBS) || test $$? = 124
