"""What the tests share: a folder, a running server, and positions worked out by Python's codecs."""

import json
import os
import re
import struct
import tempfile
import unittest
from pathlib import Path

from client import Client, Json

ROOT = Path(__file__).resolve().parents[2]
DTYPEC = os.environ.get("DTYPEC", str(ROOT / "build" / "dtypec"))
MOCK_PYTHON = str(ROOT / "tests/cli/mock_python")

HEADER = "#include <dtypec/model.h>\n"

BUGGY = f"""{HEADER}
DT_GRAPH(forward, DT_TORCH) {{
    dt_tensor x = dt_input("x", DT_F32, dt_shape(2, 8));
    dt_tensor w = dt_param("w", DT_BF16, dt_shape(4, 8));
    dt_output("y", dt_linear(x, w, DT_NONE));
}}
"""
SOUND = BUGGY.replace("DT_F32", "DT_BF16")

CAPABLE = {
    "textDocument": {
        "publishDiagnostics": {"relatedInformation": True},
        "codeAction": {"codeActionLiteralSupport": {"codeActionKind": {"valueSet": ["quickfix"]}}},
    },
    "workspace": {
        "workspaceEdit": {"documentChanges": True},
        "inlayHint": {"refreshSupport": True},
    },
}

CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


def codes(diagnostics: Json) -> list[str]:
    return [diagnostic["code"] for diagnostic in diagnostics]


def checkpoint(name: str, dtype: str, shape: list[int], size: int) -> bytes:
    header = json.dumps({name: {"dtype": dtype, "shape": shape, "data_offsets": [0, size]}})
    return struct.pack("<Q", len(header)) + header.encode() + bytes(size)


class Buffer:
    """An open document, as the editor has it."""

    def __init__(self, client: Client, uri: str, text: str, encoding: str = "utf-16") -> None:
        self.client, self.uri, self.text, self.encoding = client, uri, text, encoding
        self.version = 1

    def position(self, index: int) -> Json:
        lines = re.split("\r\n|\r|\n", self.text[:index])
        codec, unit = CODECS[self.encoding]
        character = len(lines[-1].encode(codec, "surrogatepass")) // unit
        return {"line": len(lines) - 1, "character": character}

    def index(self, position: Json) -> int:
        return max(i for i in range(len(self.text) + 1) if self.position(i) == position)

    def range(self, begin: int, end: int) -> Json:
        return {"start": self.position(begin), "end": self.position(end)}

    def range_of(self, part: str) -> Json:
        return self.range(self.text.index(part), self.text.index(part) + len(part))

    def change(self, changes: list[Json]) -> None:
        self.version += 1
        document = {"uri": self.uri, "version": self.version}
        self.client.notify(
            "textDocument/didChange", {"textDocument": document, "contentChanges": changes}
        )

    def splice(self, begin: int, end: int, new: str) -> Json:
        """Edits the text, and returns the change that says so."""
        change = {"range": self.range(begin, end), "text": new}
        self.text = self.text[:begin] + new + self.text[end:]
        return change

    def replace(self, old: str, new: str) -> None:
        begin = self.text.index(old)
        self.change([self.splice(begin, begin + len(old), new)])

    def set(self, text: str) -> None:
        self.text = text
        self.change([{"text": text}])

    def apply(self, edits: Json) -> None:
        spans = [(self.index(e["range"]["start"]), self.index(e["range"]["end"])) for e in edits]
        ordered = sorted(zip(spans, edits, strict=True), key=lambda pair: pair[0], reverse=True)
        self.change([self.splice(*span, edit["newText"]) for span, edit in ordered])

    def tell(self, method: str) -> None:
        self.client.notify(f"textDocument/{method}", {"textDocument": {"uri": self.uri}})

    def diagnostics(self) -> Json:
        return self.client.diagnostics(self.uri, self.version)

    def await_codes(self, *expected: str) -> Json:
        """Files on disk may be checked more than once, so this waits for the outcome."""
        return self.client.diagnostics(
            self.uri, self.version, lambda found: codes(found) == list(expected)
        )

    def hover_params(self, part: str) -> Json:
        return {"textDocument": {"uri": self.uri}, "position": self.range_of(part)["start"]}

    def hover(self, part: str) -> str | None:
        """At the start of `part`."""
        result = self.client.request("textDocument/hover", self.hover_params(part))
        return result and result["contents"]["value"]

    def hints(self, part: str | None = None) -> list[str]:
        """Each with the word that it follows."""
        params = {"textDocument": {"uri": self.uri}, "range": self.range_of(part or self.text)}
        hints = self.client.request("textDocument/inlayHint", params)
        places = sorted((self.index(hint["position"]), hint["label"]) for hint in hints)
        return [re.search(r"\w*\Z", self.text[:at])[0] + label for at, label in places]

    def actions(self, part: str, **context: Json) -> Json:
        params = {"textDocument": {"uri": self.uri}, "range": self.range_of(part)}
        context = {"diagnostics": [], **context}
        return self.client.request("textDocument/codeAction", {**params, "context": context})


class ServerTest(unittest.TestCase):
    """Each server that a test starts must end cleanly, which under a sanitizer means no leak."""

    maxDiff = None

    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name).resolve()

    def launch(self, status: int = 0, *options: str, **environment: str) -> Client:
        client = self.client = Client([DTYPEC, "lsp", *options], {**os.environ, **environment})
        self.addCleanup(lambda: self.assertEqual(client.finish(), status))
        return client

    def start(self, capabilities: Json = CAPABLE, **environment: str) -> Client:
        self.offer = self.launch(**environment).initialize(capabilities)["capabilities"]
        return self.client

    def open(self, text: str, name: str = "model.c") -> Buffer:
        uri = (self.folder / name).as_uri()
        self.client.open(uri, text)
        return Buffer(self.client, uri, text, self.offer["positionEncoding"])

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode())
        return path

    def open_endless(self, name: str = "endless.c") -> Buffer:
        """A model whose check waits for a pipe that nobody writes to.

        The macro hides the pipe from the analyzer, which would refuse it.
        """
        os.mkfifo(self.folder / "pipe.h")
        return self.open('#define PIPE "pipe.h"\n#include PIPE\n' + SOUND, name)

    def unprompted(self) -> list[Json]:
        """What the server has sent unasked, up to its answer to one more request."""
        self.client.response(self.client.ask("$/nothing"))
        return self.client.inbox
