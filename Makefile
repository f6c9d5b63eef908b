PYTHON ?= python3
BIN := .venv/bin

.PHONY: example test test-served snapshots lint benchmark chart kernel-benchmark gpu-bundle

example: .venv/has-gpucc
	$(BIN)/gpucc compile examples/saxpy.mlir --out-dir build -t sm_90 -t gfx942 -t vulkan1.2 -t opencl3.0
	@ls build/saxpy.*

test: .venv/has-test
	-scripts/install-tools available
	$(BIN)/python -m compileall -q gpucc # the tests start it often, and Python may be set to write no bytecode
	$(BIN)/pytest -q -n auto

test-served: .venv/has-test
	$(BIN)/pytest -q -n auto --serve tests/cli

snapshots: .venv/has-test
	$(BIN)/pytest -q tests/snapshots --update-snapshots

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark:
	$(PYTHON) benchmarks/run.py --save benchmarks/results.json $(BENCHMARK_FLAGS)

chart:
	$(PYTHON) benchmarks/chart.py benchmarks/results.json docs/speed.svg

kernel-benchmark: .venv/has-test
	$(BIN)/python benchmarks/kernel_speed.py

gpu-bundle: .venv/has-test
	scripts/install-tools benchmark
	$(BIN)/python -m scripts.gpu_bundle build/gpu-bundle $(BUNDLE_FLAGS)

.venv/has-gpucc: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/has-run .venv/has-test .venv/has-lint: .venv/has-%: .venv/has-gpucc
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@
