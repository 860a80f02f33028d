PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo predict test lint benchmark gpu-check

install: .venv/installed

.venv/installed: requirements.txt setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt
	touch $@

demo: install
	$(BIN)/mmseg-consensus demo

predict: install
	$(BIN)/mmseg-consensus predict nanet-convnext-t-camvid "$(INPUT)"

test: install
	$(BIN)/pytest -q -n 2

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: install
	$(BIN)/python tools/benchmark.py

gpu-check: install
	$(BIN)/python tools/gpu_check.py
