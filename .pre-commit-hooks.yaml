# It runs the dtypec on the PATH. All models are checked, since a header may be all that changed.
- id: dtypec
  name: dtypec
  description: Find the dtype and shape errors in model files.
  entry: dtypec check .
  language: system
  files: '\.[ch]$|(^|/)dtypec\.json$'
  pass_filenames: false
