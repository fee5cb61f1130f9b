# Each target makes the environments it needs under $(VENV), from python3 alone.
VENV ?= .venv
PYTHON ?= python3
# docker, podman or buildah.
BUILDER ?= docker
IMAGE ?= localhost/headwater

UV := $(VENV)/uv/bin/uv
TFX := $(VENV)/tfx
LATEST := $(VENV)/latest
SERVERS := $(patsubst %,$(VENV)/servers/%/.installed,minio gcs trino presto postgres bigquery chromium network)
ARCHIVERS := $(VENV)/servers/archivers
TORCH := $(VENV)/torch
LOADERS := $(VENV)/loaders
SUITE := UV=$(abspath $(UV)) $(PYTHON) scripts/suite.py

# Keep cloud clients that TFX imports from probing for a metadata server.
export NO_GCE_CHECK := true
export AWS_EC2_METADATA_DISABLED := true
export HEADWATER_TEST_SERVERS := $(abspath $(VENV)/servers)

.PHONY: help demo test test-all faults fuzz lint docs reference format benchmark image image-demo environments servers clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-14s%s\n", $$1, $$2 }' Makefile

demo: $(TFX)/.ready ## Run the TFX pipeline on a year of New York flights
	@$(TFX)/bin/python examples/demo.py

test: lint ## Lint, then run the tests that need only pip; PYTEST_ARGS="-k csv" goes to pytest
	@if $(PYTHON) scripts/environment.py tfx $(TFX) --uv $(UV) --has-python; then $(MAKE) -s $(TFX)/.ready; fi
	@$(SUITE) pip $(VENV)

test-all: $(TFX)/.ready test servers $(TORCH)/.ready ## Also run those that need servers, a browser, namespaces or PyTorch
	@$(SUITE) extra $(VENV)

faults: $(LATEST)/.ready servers ## Kill, starve and race the command; FAULTS="--seed 1 race" picks trials
	@PYTHONPATH=tests $(LATEST)/bin/python -m faults $(FAULTS)

fuzz: $(LATEST)/.ready ## Fuzz each parser for 10 CPU minutes; FUZZ_ARGS="csv --minutes 1" narrows it
	@$(LATEST)/bin/python tests/fuzz/run.py $(FUZZ_ARGS)

lint: $(LATEST)/.ready ## Check style, types and the direction of imports
	@scripts/lint.sh $(LATEST)

docs: $(LATEST)/.ready ## Build the manual into build/site
	NO_MKDOCS_2_WARNING=1 $(LATEST)/bin/mkdocs build --strict

reference: $(LATEST)/.ready ## Regenerate docs/reference and the keywords of ingest from the code
	$(LATEST)/bin/python docs/tools/reference.py

format: $(LATEST)/.ready ## Apply ruff's fixes and formatting
	$(LATEST)/bin/ruff check --fix-only .
	$(LATEST)/bin/ruff format .

benchmark: $(TFX)/.ready $(LOADERS)/.ready servers $(ARCHIVERS)/.installed ## Time Headwater and its peers; SUITES="headline" picks suites
	@PATH="$(abspath $(ARCHIVERS))/bin:$$PATH" HEADWATER_LOADERS_PYTHON=$(abspath $(LOADERS))/bin/python \
	  $(TFX)/bin/python -m benchmarks $(SUITES)

image: ## Build the container image; takes BUILDER, IMAGE, BASE and BEAM_SDK
	$(BUILDER) build --platform linux/amd64 --tag $(IMAGE) $(foreach name,BASE BEAM_SDK,$(if $($(name)),--build-arg $(name)=$($(name)))) .

image-demo: ## Run the demo in the image that `make image` built
	@scripts/in_image.sh $(BUILDER) $(IMAGE) 'id && python /opt/headwater/compile_kernels.py --check'
	@scripts/in_image.sh $(BUILDER) $(IMAGE) 'NO_GCE_CHECK=true AWS_EC2_METADATA_DISABLED=true python examples/demo.py'

environments: $(TFX)/.ready $(LATEST)/.ready ## Create or update the two main environments

servers: $(SERVERS) ## Install the servers and the browser that tests start; needs micromamba

clean: ## Remove build output, benchmark data and caches, but not the environments
	rm -rf build dist *.egg-info .hypothesis .*_cache

$(UV):
	$(PYTHON) -m venv $(VENV)/uv
	$(VENV)/uv/bin/python -m pip install --quiet --disable-pip-version-check 'uv>=0.8'

$(VENV)/%/.ready: pyproject.toml setup.py scripts/environment.py $(wildcard requirements/*.txt) | $(UV)
	@$(PYTHON) scripts/environment.py $* $(@D) --uv $(UV)
	@touch $@

$(VENV)/servers/%/.installed: scripts/servers.py | $(UV)
	@$(PYTHON) scripts/servers.py $* $(@D) --uv $(UV)
	@touch $@
