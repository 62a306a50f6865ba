PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet -c constraints.txt
ARGS ?=
QUICK_TESTS := tests/config tests/data/observer tests/report tests/tools tests/planning tests/storage/test_released_formats.py \
	tests/actors/test_noise.py tests/actors/test_own_actors.py tests/data/test_export.py tests/evaluation/test_metrics.py \
	tests/data/readers/tracks/test_track_files.py tests/recognition/test_conformance.py tests/experiments/runs/test_plan.py

.PHONY: run test test-quick test-slow check bench paper robustness ui

run: .venv/.base
	@$(BIN)/gr-runner $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -n 2 $(ARGS)

test-quick: .venv/.dev
	$(BIN)/pytest -n 2 $(QUICK_TESTS) $(ARGS)

test-slow: .venv/.dev
	$(BIN)/pytest -m slow $(ARGS)

check: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	$(BIN)/python benchmarks/run.py $(ARGS)

paper: .venv/.all
	$(BIN)/gr-runner benchmark rl_agents --out outputs/paper $(ARGS)

robustness: .venv/.all
	$(BIN)/gr-runner benchmark robustness --out outputs/robustness $(ARGS)

ui: .venv/.base
	@$(BIN)/gr-runner ui $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -e .
	@touch $@

.venv/.dev .venv/.all .venv/.bench: .venv/.%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -e ".[$*]"
	@touch $@ .venv/.base
