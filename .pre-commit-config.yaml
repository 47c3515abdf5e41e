# The tools are those of .venv (`make setup`), at the versions that CI uses. Install: .venv/bin/pre-commit install
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types_or: [python, jupyter]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, jupyter]
      - id: import-layers
        name: packages import only from lower layers
        entry: .venv/bin/lint-imports
        language: system
        files: ^(TTS/|pyproject\.toml$)
        pass_filenames: false
      - id: notebook-outputs
        name: notebooks hold no outputs (clear them before committing)
        entry: '"output_type":|"execution_count": \d'
        language: pygrep
        types: [jupyter]
