"""The process that outlives a check, and leaves nothing of it behind.

It has a session of its own, so that no signal for the caller's group reaches it. It watches a pipe
whose other end only the caller holds. When that closes, because the caller was interrupted or
killed, it kills whatever the script started and removes the scratch folder.
"""

from __future__ import annotations

import contextlib
import math
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ..errors import DtypecError
from ..report import Report
from ..source import PACKAGE
from . import confinement, processes, world
from .processes import Child, DiedError
from .request import Request

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 60  # after the time limit, in which to report on what was traced
_BOOTSTRAP = """import sys
sys.path[0:0 if getattr(sys.flags, "safe_path", 0) else 1] = [sys.argv[1]]
from dtypec.script.supervisor import serve
del sys.path[0]
serve(int(sys.argv[2]))"""


def spawn(request: Request) -> Report:
    """In a new interpreter, since the caller's modules and threads are not the script's."""
    with tempfile.TemporaryFile() as file:
        pickle.dump(request, file)
        file.seek(0)
        words = [sys.executable, "-c", _BOOTSTRAP, str(Path(PACKAGE).parent), str(file.fileno())]
        process = subprocess.Popen(
            words, stdin=subprocess.PIPE, stdout=2, pass_fds=[file.fileno()], start_new_session=True
        )
        with process:
            process.wait()
        file.seek(0)
        pickle.load(file)
        try:
            report: Report = processes.read_answer(file.read(), process.returncode)
        except DiedError as error:
            raise DtypecError(f"the check {error}") from None
    return report


def serve(descriptor: int) -> None:
    """The other side of `spawn`. The answer follows the request in its file."""
    with open(descriptor, "r+b") as file:
        os.set_inheritable(descriptor, False)
        request = pickle.load(file)
        file.seek(0, os.SEEK_END)
        processes.answer(lambda: _supervise(request, os.dup(0)), file)


def fork(request: Request) -> Report:
    """For a caller that has done nothing else. `sys.path` must lack the folder that Python adds."""
    watched, held = os.pipe()

    def supervise() -> Report:
        os.close(held)
        os.setsid()
        return _supervise(request, watched)

    child = Child(supervise)
    os.close(watched)
    try:
        child.wait(math.inf)
    finally:
        os.close(held)
        child.wait(math.inf)
    try:
        return child.result()
    except DiedError as error:
        raise DtypecError(f"the check {error}") from None


def _supervise(request: Request, lifeline: int) -> Report:
    processes.prctl(_PR_SET_CHILD_SUBREAPER, 1)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, _interrupt)
    deadline = time.monotonic() + request.timeout

    def work() -> Report:
        os.close(lifeline)
        os.setpgid(0, 0)
        processes.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        return world.check(request, confinement.confine(scratch, caches), deadline)

    with contextlib.ExitStack() as stack:
        scratch = os.path.realpath(tempfile.mkdtemp(prefix="dtypec-"))
        stack.callback(_remove, scratch)
        caches = stack.enter_context(confinement.download_caches())
        worker = Child(work)
        stack.callback(_kill_descendants, worker)
        if not worker.wait(deadline + _GRACE_SECONDS, lifeline):
            return Report(failure=f"the script was stopped after {request.timeout:g} seconds")
        try:
            return worker.result()
        except DiedError as error:
            return Report(failure=f"the script {error}")


def _interrupt(number: int, frame: object) -> None:
    signal.signal(number, signal.SIG_IGN)
    raise DtypecError("the check was interrupted")


def _kill_descendants(worker: Child[Report]) -> None:
    """One that has left the worker's group becomes a child of this process when its parent dies."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(worker.pid, signal.SIGKILL)
    worker.kill()
    while children := _children():
        for pid in children:
            with contextlib.suppress(ProcessLookupError, ChildProcessError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def _children() -> list[int]:
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):  # it has just ended
            if int(status.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(status.parent.name))
    return found


def _remove(scratch: str) -> None:
    """The script may have made its folders read-only."""
    for parent, folders, _ in os.walk(scratch):
        for path in (Path(parent, name) for name in folders):
            if not path.is_symlink():
                with contextlib.suppress(OSError):
                    path.chmod(0o700)
    shutil.rmtree(scratch, ignore_errors=True)
