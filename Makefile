# Every target does its own set-up, in .venv. See CONTRIBUTING.md.

PYTHON ?= python3
BIN := .venv/bin
REQUIRE := PYTHON=$(PYTHON) sh tests/services/require.sh
SERVERS := java mvn redis-server

.PHONY: help demo test lint services services-stop chaos bench check-deploy rules

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-14s %s\n", $$1, $$2 }' Makefile

demo: .venv/installed-all ## Run a simulated support desk through the pipeline
	@$(BIN)/sidecar demo

test: .venv/installed-dev ## Run the tests, with real Kafka, Redis, Valkey, Prometheus and Alertmanager
	@$(REQUIRE) $(SERVERS) valkey-server git openssl prometheus promtool alertmanager chromium
	$(BIN)/python -m pytest -n 2 --dist loadfile $(ARGS)

lint: .venv/installed-dev ## Check style, formatting and types
	$(BIN)/ruff check . .ci
	$(BIN)/ruff format --check . .ci
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

services: .venv/installed-dev ## Start Kafka and Redis; use as: eval "$(make -s services)"
	@$(REQUIRE) $(SERVERS)
	@$(BIN)/python -m tests.services start build/services

services-stop: .venv/installed-dev ## End them, and delete their data
	@$(BIN)/python -m tests.services stop build/services

chaos: .venv/installed-dev ## Inject faults and account for every record
	@$(REQUIRE) $(SERVERS)
	$(BIN)/python -m tests.chaos $(ARGS)

bench: .venv/installed-dev ## Measure speed and state size
	@$(REQUIRE) $(SERVERS)
	$(BIN)/python -m benchmarks $(ARGS)

check-deploy: .venv/installed-dev ## Validate deploy/, docker-compose.yml and k8s/ with the real tools
	@$(REQUIRE) $(SERVERS) prometheus promtool alertmanager amtool wget
	$(BIN)/python -m pytest -n 2 --dist loadfile tests/deploy/check_*.py $(ARGS)

rules: ## Copy deploy/prometheus/rules into the PrometheusRule in k8s/
	{ printf '%s\n' '# Written by `make rules` from deploy/prometheus/rules. Edit those.' \
		'apiVersion: monitoring.coreos.com/v1' 'kind: PrometheusRule' 'metadata:' '  name: provenance-sidecar' 'spec:' '  groups:'; \
	  sed -e '/^groups:/d' -e '/^ *#/d' -e '/^$$/d' -e 's/^/  /' deploy/prometheus/rules/*.yml; \
	} > k8s/components/monitoring/prometheus-rule.yaml

# Set-up writes to standard error only, so that the output of `make services` can be evaluated.
$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Python 3.11 or later is needed: make PYTHON=python3.11")'
	@$(REQUIRE) venv
	@$(PYTHON) -m venv .venv >&2
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check uv >&2

# uv is quicker, but does not read pip's settings; where only those reach an index, pip does the work.
.venv/installed-%: pyproject.toml | $(BIN)/uv
	@echo "Installing .[$*] into .venv" >&2
	@$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[$*]' >&2 \
		|| $(BIN)/python -m pip install --quiet --editable '.[$*]' >&2
	@touch $@
