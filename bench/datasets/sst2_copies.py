"""Knowing a copy of SST-2 by its content, so that every copy gives the examples of the published results.

Copies differ in the order of their rows, in case, and in whether they keep the treebank's escapes. `sst2_order.json`
holds no text: for each split it has a digest of the sorted examples, and the id of each. It is written by
scripts/sst2_order.py.
"""

import json
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bench.core.dataset import Example, Splits
from bench.core.hashing import digest

ORDER_FILE = Path(__file__).with_name("sst2_order.json")
SPLITS = ("train", "validation", "test")

_BRACKETS = str.maketrans({"(": "-lrb-", ")": "-rrb-"})
_UNESCAPED_SIGN = re.compile(r"(?<!\\)[/*]")
#: The treebank keeps "2 1/2" and "8 1/2" together with a no-break space, but not "9 1/2".
_SPACE_BEFORE_FRACTION = re.compile(r"(?<=[28]) (?=1\\/2)")


def treebank_spelling(text: str) -> str:
    """The text in lower case, with the escapes of the Penn Treebank."""
    text = unicodedata.normalize("NFC", text).lower()
    text = " ".join(text.split())
    text = text.translate(_BRACKETS)
    text = _UNESCAPED_SIGN.sub(r"\\\g<0>", text)
    return _SPACE_BEFORE_FRACTION.sub("\N{NO-BREAK SPACE}", text)


def sorted_content(examples: Sequence[Example]) -> list[tuple[str, int]]:
    """The examples' texts and labels, in a spelling and an order that do not depend on the copy."""
    return sorted((treebank_spelling(example.text), example.label) for example in examples)


def as_published(splits: Splits) -> Splits | None:
    """The splits with the spelling, order and ids of the published results. None if they hold other examples."""
    published = json.loads(ORDER_FILE.read_text(encoding="utf-8"))
    for name in SPLITS:
        content = sorted_content(getattr(splits, name))
        if digest(content) != published[name]["digest"]:
            return None
        numbered = zip(published[name]["ids"], content, strict=True)
        examples = sorted(Example(number, text, label) for number, (text, label) in numbered)
        splits = replace(splits, **{name: examples})  # type: ignore[arg-type]
    return splits
