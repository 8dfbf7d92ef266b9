#!/usr/bin/env python3
"""Tokenize texts into an inputs file for `dtypec run`, one text to a row of the batch.

Needs: pip install tokenizers safetensors numpy
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import save
from tokenizers import Tokenizer


def load_tokenizer(model: str) -> Tokenizer:
    path = Path(model)
    if not path.exists():
        return Tokenizer.from_pretrained(model)
    return Tokenizer.from_file(str(path / "tokenizer.json" if path.is_dir() else path))


def tokenize(tokenizer: Tokenizer, texts: list[str]) -> bytes:
    """Pad on the right to the longest text. Nothing is cut: `dtypec run` refuses too long a row."""
    pad_id = tokenizer.padding["pad_id"] if tokenizer.padding else 0
    tokenizer.enable_padding(pad_id=pad_id)
    tokenizer.no_truncation()
    rows = tokenizer.encode_batch(texts)
    columns = {
        "input_ids": [row.ids for row in rows],
        "token_type_ids": [row.type_ids for row in rows],
        "attention_mask": [row.attention_mask for row in rows],
    }
    return save({name: np.array(values, dtype=np.int64) for name, values in columns.items()})


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", help="a Hugging Face name, a model folder or a tokenizer.json")
    parser.add_argument("texts", nargs="+", metavar="text")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the file to write")
    arguments = parser.parse_args()
    try:
        tokenizer = load_tokenizer(arguments.model)
    except Exception as error:  # noqa: BLE001 - the tokenizers library raises nothing narrower
        print(f"cannot load the tokenizer of {arguments.model}: {error}", file=sys.stderr)
        return 2
    try:
        arguments.output.write_bytes(tokenize(tokenizer, arguments.texts))
    except OSError as error:
        print(f"cannot write {arguments.output}: {error.strerror}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
