"""validate.py FILE...: prints for each SARIF log its first fault, or that it is valid."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import ValidationError
from rfc3986_validator import validate_rfc3986
from sarif_pydantic import sarif

POSITIONS = {"startLine", "startColumn", "endLine", "endColumn"}


# The package lacks two members of SARIF 2.1.0 that dtypec writes.
class Notification(sarif.SarifBaseModel):
    message: sarif.Message
    level: sarif.Level | None = None


class Invocation(sarif.Invocation):
    tool_execution_notifications: list[Notification] | None = None


class Run(sarif.Run):
    column_kind: Literal["utf16CodeUnits", "unicodeCodePoints"] | None = None
    invocations: list[Invocation] | None = None


class Log(sarif.Sarif):
    version: Literal["2.1.0"]
    runs: list[Run]


def faults_of(text: bytes) -> Iterator[str]:
    try:
        Log.model_validate_json(text, strict=True, extra="forbid", by_name=False)
    except ValidationError as error:
        for fault in error.errors():
            yield f"{fault['loc']}: {fault['msg']}"
    members = []
    json.loads(text, object_pairs_hook=members.extend)
    for name, value in members:
        if name == "uri" and not validate_rfc3986(value, rule="URI_reference"):
            yield f"{value!r} is not a URI"
        if name in POSITIONS and value < 1:
            yield f"{name} is {value}, but positions count from 1"


for path in sys.argv[1:]:
    print(f"{path}: {next(faults_of(Path(path).read_bytes()), 'valid')}")
