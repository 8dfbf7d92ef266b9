"""What the `dtypec` command starts to check a script. Without --results, it prints the report."""

from __future__ import annotations

import argparse
import os
import signal
import sys
from pathlib import Path

from .. import cards, handover, user_signatures
from ..errors import DtypecError
from . import supervisor
from .request import DEFAULT_TIMEOUT, Request


def parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m dtypec.script", allow_abbrev=False)
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("--file")
    target.add_argument("--module")
    parser.add_argument("--results", help="the file in which to leave the results for the command")
    parser.add_argument("--folder", help="the script's working folder")
    parser.add_argument("--world-size", type=int)
    parser.add_argument("--gpu", default=cards.DEFAULT)
    parser.add_argument("--signatures", type=Path, action="append", default=[])
    parser.add_argument("--steps", type=int)
    parser.add_argument("--timeout", type=float, default=DEFAULT_TIMEOUT)
    own = words.index("--") if "--" in words else len(words)
    return parser.parse_args(words[:own], argparse.Namespace(args=tuple(words[own + 1 :])))


def main(words: list[str]) -> int:
    options = parse(words)
    results = options.results and os.path.abspath(options.results)
    try:
        signatures = user_signatures.read(options.signatures)
        os.chdir(options.folder or ".")
        request = Request(
            options.module or options.file,
            options.args,
            is_module=bool(options.module),
            world_size=options.world_size,
            gpu=options.gpu,
            steps=options.steps,
            timeout=options.timeout,
            signatures=signatures,
        )
        report = supervisor.fork(request)
    except (DtypecError, ValueError, OSError) as error:
        if results:
            handover.refuse(results, str(error))
        else:
            print(f"dtypec: error: {error}", file=sys.stderr)
        return 0 if results else 2
    if results:
        handover.write(results, report)
        return 0
    print(report)
    return 1 if report.errors else 2 if report.why_incomplete else 0


def _exit(number: int, frame: object) -> None:
    sys.exit(128 + number)


if __name__ == "__main__":
    if sys.path[0] == os.getcwd() and not getattr(sys.flags, "safe_path", False):
        del sys.path[0]  # which -m added
    for _number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(_number, _exit)
    sys.exit(main(sys.argv[1:]))
