# It runs the dtypec on the PATH. Everything is checked, since a header, a module or a script's
# settings may be all that changed. A check of Python runs it, so only the scripts that dtypec.json
# lists are checked.
- id: dtypec
  name: dtypec
  description: Find the dtype and shape errors in model files and in the listed Python scripts.
  entry: dtypec check .
  language: system
  files: '\.([ch]|py|json|ya?ml|toml)$'
  pass_filenames: false
