"""validate.py SCHEMA FILE...: prints for each file its first fault, or that it is valid."""

import json
import sys
from pathlib import Path

import jsonschema

schema = json.loads(Path(sys.argv[1]).read_bytes())
kind = jsonschema.validators.validator_for(schema)
validator = kind(schema, format_checker=jsonschema.FormatChecker(["uri", "uri-reference"]))
for name in sys.argv[2:]:
    fault = next(validator.iter_errors(json.loads(Path(name).read_bytes())), None)
    print(f"{name}: {f'{fault.json_path}: {fault.message}' if fault else 'valid'}")
