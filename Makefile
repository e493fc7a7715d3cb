# The tests need ONNX Runtime, which has no build for a newer Python than .python-version names.
PYTHON ?= $(or $(shell command -v python$$(cat .python-version)),python3)
BIN := .venv/bin

CORPORA ?= results/corpora

.PHONY: demo test lint docs reproduce clean

demo: .venv/has-core
	$(BIN)/tdsv demo

test: .venv/has-test
	$(BIN)/pytest -n 2 --dist worksteal

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/has-dev
	$(BIN)/sphinx-build -W --keep-going -q $(SPHINXOPTS) docs build/html

# From nothing to the tables of docs/accuracy.md. SOURCE may name a folder of clones.
reproduce: .venv/has-bench
	mkdir -p results
	$(BIN)/tdsv fetch phone commands sentences fsdd phrases pins/english pins/arabic an4 \
		--to $(CORPORA) $(if $(SOURCE),--source $(SOURCE))
	TDSV_CORPORA=$(CORPORA) $(BIN)/python benchmarks/accuracy.py > results/accuracy.md
	$(BIN)/python examples/mporas_tables.py $(CORPORA)/phone $(CORPORA)/an4 > results/mporas.md
	$(BIN)/python examples/larcher_figures.py $(CORPORA)/phrases/a > results/larcher.txt
	mv larcher_figures.png mporas_fusion.png results
	cat results/*.md results/*.txt

clean:
	rm -rf .venv build dist docs/generated docs/gallery *.egg-info

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
