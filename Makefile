# Each target sets up .venv by itself. PYTHON names the interpreter that creates it (3.11 or later).
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test test-slow lint cluster

install: $(INSTALLED)

demo: $(INSTALLED)
	$(BIN)/dist-cs demo --out demo-run --overwrite

# Two processes, which take a file at a time so that its fixtures are built once.
test: $(INSTALLED)
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

test-slow: $(INSTALLED)
	$(BIN)/python -m pytest -m slow

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy jobs/*.py  # apart, since some have the names of benchmarks
	$(BIN)/lint-imports

# What cluster.yaml uploads: the wheel, and its libraries pinned for Ubuntu 24.04. Pins that exist already are kept.
# Ray is pinned to the release that launches the cluster. NCCL serves only XGBoost on several GPUs, so it stays out.
cluster: $(INSTALLED)
	$(BIN)/python -m build --wheel
	(echo boto3; $(BIN)/python -m pip freeze | grep '^ray==') | \
		$(BIN)/uv pip compile --quiet pyproject.toml - --extra cluster --python-version 3.12 \
		--no-emit-package nvidia-nccl-cu12 --no-emit-package nvidia-nccl-cu13 \
		--python-platform x86_64-manylinux_2_39 --output-file dist/requirements.txt

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("dist-cs needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@
