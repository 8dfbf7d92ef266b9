# The hook of dtypec's own .pre-commit-hooks.yaml, written out so that nothing is cloned.
repos:
  - repo: local
    hooks:
      - id: dtypec
        name: dtypec
        entry: dtypec check .
        language: system
        files: '\.([ch]|py|json|ya?ml|toml)$'
        pass_filenames: false
