"""The editor's side of the Language Server Protocol, for the tests and for bench/editor."""

import json
import os
import select
import subprocess
import time
from collections.abc import Callable, Sequence
from typing import Any

Json = Any
PATIENCE = 30  # seconds


def frame(content: bytes) -> bytes:
    return b"Content-Length: %d\r\n\r\n%s" % (len(content), content)


def encode(**members: Json) -> bytes:
    return frame(json.dumps({"jsonrpc": "2.0", **members}).encode())


class Client:
    """Starts a server. Messages that nobody has asked for yet wait in `inbox`."""

    def __init__(self, command: Sequence[str], env: dict[str, str] | None = None) -> None:
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env
        )
        assert self.process.stdin
        assert self.process.stdout
        self.input, self.output = self.process.stdin, self.process.stdout
        self.unread = b""
        self.inbox: list[Json] = []
        self.last_id = 0

    def write(self, data: bytes) -> None:
        self.input.write(data)
        self.input.flush()

    def notify(self, method: str, params: Json = None) -> None:
        self.write(encode(method=method, params=params))

    def ask(self, method: str, params: Json = None) -> int:
        self.last_id += 1
        self.write(encode(id=self.last_id, method=method, params=params))
        return self.last_id

    def response(self, request: int | str | None) -> Json:
        return self.wait(lambda message: "method" not in message and message["id"] == request)

    def request(self, method: str, params: Json = None) -> Json:
        response = self.response(self.ask(method, params))
        assert "error" not in response, response
        return response["result"]

    def initialize(self, capabilities: Json) -> Json:
        params = {"processId": os.getpid(), "rootUri": None, "capabilities": capabilities}
        result = self.request("initialize", params)
        self.notify("initialized", {})
        return result

    def open(self, uri: str, text: str) -> None:
        document = {"uri": uri, "languageId": "c", "version": 1, "text": text}
        self.notify("textDocument/didOpen", {"textDocument": document})

    def diagnostics(
        self, uri: str, version: int, until: Callable[[Json], object] = lambda _: True
    ) -> Json:
        """The first list for that version of the document that satisfies `until`."""

        def is_wanted(message: Json) -> bool:
            if message.get("method") != "textDocument/publishDiagnostics":
                return False
            params = message["params"]
            is_current = (params["uri"], params.get("version", version)) == (uri, version)
            return is_current and bool(until(params["diagnostics"]))

        return self.wait(is_wanted)["params"]["diagnostics"]

    def wait(self, is_wanted: Callable[[Json], bool]) -> Json:
        deadline = time.monotonic() + PATIENCE
        index = 0
        while True:
            if index == len(self.inbox):
                self.inbox.append(self._receive(deadline))
            if is_wanted(self.inbox[index]):
                return self.inbox.pop(index)
            index += 1

    def finish(self) -> int:
        """Shuts the server down as the protocol has it, and returns its exit status."""
        try:
            if self.process.poll() is None:
                self.request("shutdown")
                self.notify("exit")
            return self.process.wait(PATIENCE)
        finally:
            self.process.kill()
            self.input.close()
            self.output.close()

    def _receive(self, deadline: float) -> Json:
        while True:
            header, separator, rest = self.unread.partition(b"\r\n\r\n")
            if separator:
                fields = dict(line.split(b": ") for line in header.split(b"\r\n"))
                length = int(fields[b"Content-Length"])
                if len(rest) >= length:
                    self.unread = rest[length:]
                    return json.loads(rest[:length].decode())
            if not select.select([self.output], [], [], max(0, deadline - time.monotonic()))[0]:
                raise TimeoutError(f"the server sent only {self.inbox}")
            chunk = os.read(self.output.fileno(), 1 << 16)
            if not chunk:
                raise EOFError(f"the server ended after {self.inbox}")
            self.unread += chunk
