# The hooks run the tools that `make lint` installs in .venv, so they need no network and have no versions of their own.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format
        language: system
        types_or: [python, markdown]
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        files: ^(sidecar/.*\.py|pyproject\.toml)$
        pass_filenames: false
      - id: import-linter
        name: import-linter
        entry: .venv/bin/lint-imports --no-logo
        language: system
        files: ^(sidecar/.*\.py|pyproject\.toml)$
        pass_filenames: false
