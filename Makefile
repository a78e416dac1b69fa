# Every target does its own set-up, in .venv. See CONTRIBUTING.md.

PYTHON ?= python3
BIN := .venv/bin
REQUIRE := PYTHON=$(PYTHON) sh tests/services/require.sh
SERVERS := java mvn redis-server
CONSTRAINTS := deploy/constraints.txt
# Each file stays on one worker, and files start in the order that tests/selection.py gives them.
PYTEST := $(BIN)/python -m pytest --dist loadfile --no-loadscope-reorder

# The tests start Python hundreds of times. Without cached bytecode, each start compiles every library again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test test-fast lint services services-stop chaos bench check-deploy rules constraints

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-14s %s\n", $$1, $$2 }' Makefile

demo: .venv/installed-all ## Run a simulated support desk through the pipeline
	@$(BIN)/sidecar demo

# Three workers suit two cores, because the tests on real servers mostly wait.
test: .venv/installed-dev ## Run the tests, with real Kafka, Redis, Valkey, Kvrocks, PostgreSQL, Debezium, Prometheus and Alertmanager
	@$(REQUIRE) $(SERVERS) valkey-server kvrocks postgresql curl git openssl prometheus promtool alertmanager chromium
	$(PYTEST) -n 3 $(ARGS)

test-fast: .venv/installed-dev ## Run the quick tests that need no server
	@$(REQUIRE) openssl
	$(PYTEST) -n 2 -m 'not server and not slow' --durations 5 $(ARGS)

lint: .venv/installed-dev ## Check style, formatting, types and the direction of imports
	$(BIN)/ruff check . .ci
	$(BIN)/ruff format --check . .ci
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/pre-commit validate-config .pre-commit-config.yaml

services: .venv/installed-dev ## Start Kafka and Redis; use as: eval "$(make -s services)"
	@$(REQUIRE) $(SERVERS)
	@$(BIN)/python -m tests.services start build/services

services-stop: .venv/installed-dev ## End them, and delete their data
	@$(BIN)/python -m tests.services stop build/services

chaos: .venv/installed-dev ## Inject faults and account for every record; ARGS="--store kvrocks" for Kvrocks
	@$(REQUIRE) $(SERVERS) $(findstring kvrocks,$(ARGS))
	$(BIN)/python -m tests.chaos $(ARGS)

bench: .venv/installed-dev ## Measure speed and state size
	@$(REQUIRE) $(SERVERS) kvrocks
	$(BIN)/python -m benchmarks $(ARGS)

check-deploy: .venv/installed-dev ## Validate deploy/, docker-compose.yml, k8s/ and the workflow with the real tools
	@$(REQUIRE) $(SERVERS) kvrocks prometheus promtool alertmanager amtool prometheus-pushgateway wget
	$(PYTEST) -n 2 tests/deploy/check_*.py $(ARGS)

rules: ## Copy deploy/prometheus/rules into the PrometheusRule in k8s/
	{ printf '%s\n' '# Written by `make rules` from deploy/prometheus/rules. Edit those.' \
		'apiVersion: monitoring.coreos.com/v1' 'kind: PrometheusRule' 'metadata:' '  name: provenance-sidecar' 'spec:' '  groups:'; \
	  sed -e '/^groups:/d' -e '/^ *#/d' -e '/^$$/d' -e 's/^/  /' deploy/prometheus/rules/*.yml; \
	} > k8s/components/monitoring/prometheus-rule.yaml

constraints: | $(BIN)/uv ## Pin the dependencies anew; ARGS=--upgrade also moves the pins that still fit
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 --fork-strategy fewest \
		--no-annotate --custom-compile-command 'make constraints' --output-file $(CONSTRAINTS) $(ARGS)

# Set-up writes to standard error only, so that the output of `make services` can be evaluated.
$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Python 3.11 or later is needed: make PYTHON=python3.11")'
	@$(REQUIRE) venv
	@$(PYTHON) -m venv .venv >&2
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint $(CONSTRAINTS) uv >&2

# uv is quicker, but does not read pip's settings; where only those reach an index, pip does the work.
.venv/installed-%: pyproject.toml $(CONSTRAINTS) | $(BIN)/uv
	@echo "Installing .[$*] into .venv" >&2
	@$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint $(CONSTRAINTS) --editable '.[$*]' >&2 \
		|| $(BIN)/python -m pip install --quiet --constraint $(CONSTRAINTS) --editable '.[$*]' >&2
	@touch $@
