"""A stand-in for `python -m dtypec.script` that spares each check its imports.

    warm_python.py serve SOCKET       imports a script's libraries once, and forks for each request
    warm_python.py SOCKET -m ...      has the server do what `python -m ...` would

The command is given a shell script that runs the second, as its --python.
"""

import json
import os
import socket
import sys


def ask(path: str, words: list[str]) -> int:
    request = json.dumps({"words": words[2:], "folder": os.getcwd(), "environ": dict(os.environ)})
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(path)
        socket.send_fds(connection, [request.encode()], [0, 1, 2])
        return int(connection.recv(16))


def serve(path: str) -> None:
    del sys.path[0]
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(path)
        server.listen()
        print("ready", flush=True)
        while True:
            with server.accept()[0] as connection:
                data, streams, _, _ = socket.recv_fds(connection, 1 << 20, 3)
                status = run(json.loads(data), streams)
                connection.send(str(status).encode())


def run(request: dict, streams: list[int]) -> int:
    from dtypec.script import __main__ as script

    os.chdir(request["folder"])
    import_libraries(script.parse(request["words"]))
    if not (pid := os.fork()):
        try:
            for number, stream in enumerate(streams):
                os.dup2(stream, number)
            os.environ.clear()
            os.environ.update(request["environ"])
            sys.modules["tempfile"].tempdir = None
            status = script.main(request["words"])
            sys.stdout.flush()
            os._exit(status)
        finally:
            os._exit(70)
    for stream in streams:
        os.close(stream)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def import_libraries(options: object) -> None:
    """As the worker would, and so under the pretended GPU."""
    import torch._dynamo  # noqa: F401

    from dtypec import cards
    from dtypec.from_torch import gpu, tracing  # noqa: F401
    from dtypec.patches import Patches
    from dtypec.script.preload import Imports
    from dtypec.script.program import Program

    if options.file:
        file = os.path.abspath(os.path.join(options.folder or "", options.file))
        imports = Imports(Program(file, ()))
        with Patches() as patches:
            gpu.install(patches, cards.find(cards.DEFAULT), 1)
            if not imports.is_jax:
                imports.load()


if __name__ == "__main__":
    sys.exit(serve(sys.argv[2]) if sys.argv[1] == "serve" else ask(sys.argv[1], sys.argv[2:]))
