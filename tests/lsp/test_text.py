"""Positions, encodings, line ends and URIs."""

import json
import random

from client import frame
from session import BUGGY, CAPABLE, CODECS, SOUND, Buffer, ServerTest, codes

CALL = "dt_linear(x, w, DT_NONE)"
FOREIGN = BUGGY.replace("    dt_", "    /* é 漢字 𐐀😀 */ dt_").replace('"y"', '"ÿ😀"')


class Text(ServerTest):
    def start_with(self, *encodings: str) -> None:
        self.start({**CAPABLE, "general": {"positionEncodings": encodings}})

    def see_and_fix(self, model: Buffer) -> None:
        (error,) = model.diagnostics()
        self.assertEqual(error["range"], model.range_of(CALL))
        self.assertEqual(
            error["relatedInformation"][0]["location"],
            {"uri": model.uri, "range": model.range_of('dt_input("x", DT_F32, dt_shape(2, 8))')},
        )
        hover = self.client.request("textDocument/hover", model.hover_params("w, DT_NONE"))
        at = model.text.index("w, DT_NONE")
        self.assertEqual(hover["range"], model.range(at, at + 1))
        self.assertEqual(model.hints(), ["x: f32[2, 8]", "w: bf16[4, 8]"])
        (action,) = model.actions(CALL)
        model.apply(action["edit"]["documentChanges"][0]["edits"])
        self.assertIn("dt_linear(dt_cast(x, dt_dtype_of(w)), w, DT_NONE)", model.text)
        self.assertEqual(model.diagnostics(), [])

    def test_the_encoding_is_the_editors_favourite_or_else_utf_16(self) -> None:
        for offers, chosen in [
            ([], "utf-16"),
            (["ebcdic"], "utf-16"),
            (["ebcdic", "utf-32", "utf-8"], "utf-32"),
            (["utf-8", "utf-16"], "utf-8"),
        ]:
            self.start_with(*offers)
            self.assertEqual(self.offer["positionEncoding"], chosen)

    def test_text_beyond_ascii_with_each_encoding_and_line_end(self) -> None:
        for encoding in CODECS:
            self.start_with(encoding)
            for number, line_end in enumerate(["\n", "\r\n", "\r"]):
                with self.subTest(encoding=encoding, line_end=line_end):
                    self.see_and_fix(self.open(FOREIGN.replace("\n", line_end), f"{number}.c"))

    def test_names_beyond_ascii(self) -> None:
        self.start()
        text = (
            SOUND.replace(" x", " größe").replace("(x,", "(größe,").replace("2,", 'dt_dim("批"),')
        )
        self.assertEqual(self.open(text).hints()[0], "größe: bf16[批, 8]")

    def test_random_edits_keep_both_copies_alike(self) -> None:
        pieces = ["a", "é", "漢", "😀", "\n", "\r\n", " ", ""]
        for seed, encoding in enumerate(CODECS):
            chance = random.Random(seed)
            self.start_with(encoding)
            model = self.open(BUGGY.replace('"y",', '"y", /*<>*/'))
            for _ in range(100):
                changes = []
                for _ in range(chance.randint(1, 3)):
                    inside = range(model.text.index("/*<") + 3, model.text.index(">*/") + 1)
                    places = [at for at in inside if model.text[at - 1] != "\r"]
                    begin = chance.choice(places)
                    end = chance.choice([at for at in places if begin <= at <= begin + 3])
                    changes.append(model.splice(begin, end, "".join(chance.choices(pieces, k=3))))
                model.change(changes)
            self.assertEqual(model.diagnostics()[0]["range"], model.range_of(CALL))

    def test_a_position_past_an_end_stands_at_that_end(self) -> None:
        self.start()
        model = self.open(SOUND.replace("\n", "\r\n").replace("}", ""))
        for line, text in (3, " x = dt_cast(x, DT_F32);"), (2**31 - 1, "}"):
            position = {"line": line, "character": 2**31 - 1}
            model.change([{"range": {"start": position, "end": position}, "text": text}])
        (error,) = model.diagnostics()
        self.assertEqual(
            (error["code"], error["range"]), ("operand-mismatch", model.range_of(CALL))
        )

    def test_a_buffer_need_not_be_unicode(self) -> None:
        self.start()
        text = BUGGY.replace('"y",', '"y", /* \ud83d \0 \\ud83d \ude00 */')
        self.see_and_fix(self.open(text))

        self.start_with("utf-8")
        model = Buffer(self.client, "file:///latin.c", BUGGY.replace('"y",', '"y", /* @ */'))
        params = {"textDocument": {"uri": model.uri, "version": 1, "text": model.text}}
        message = json.dumps({"jsonrpc": "2.0", "method": "textDocument/didOpen", "params": params})
        self.client.write(frame(message.encode().replace(b"@", b"\xe9")))
        self.see_and_fix(model)

    def test_uris_are_decoded_and_answered_as_they_were_spelled(self) -> None:
        self.start()
        header = self.write("a é#%+/b c.h", BUGGY)
        text = '#include "b c.h"\n'
        for uri in (
            f"{self.folder.as_uri()}/a%20%c3%a9%23%25+/one.c",
            f"file://localhost{self.folder}/a%20é%23%25%2B/two.c",
            f"FILE:{self.folder}/%61%20%C3%A9%23%25%2b/../a%20%C3%A9%23%25%2b/three.c",
        ):
            self.client.open(uri, text)
            (error,) = self.client.diagnostics(uri, 1)
            self.assertEqual(error["relatedInformation"][0]["location"]["uri"], header.as_uri())

    def test_documents_that_are_not_local_files_are_left_alone(self) -> None:
        self.start()
        for uri in "untitled:1", "git:/model.c?HEAD", "file://elsewhere/model.c", "file:///a%00.c":
            self.client.open(uri, BUGGY)
            other = Buffer(self.client, uri, BUGGY)
            other.replace("x", "z")
            self.assertIsNone(other.hover("w ="))
            other.tell("didClose")
        self.assertEqual(self.unprompted(), [])
        self.assertEqual(codes(self.open(BUGGY).diagnostics()), ["operand-mismatch"])
