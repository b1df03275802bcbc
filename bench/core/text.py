"""A text as words with offsets, and the edits made to it."""

import difflib
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple, overload

import regex

#: Tokens that attacks and defenses put into a text. Every built-in victim reads each as one token.
MARKER = regex.compile(r"\[(?:UNK|MASK|SEP|unused\d+)\]")

_TAG = r"""</?[A-Za-z][A-Za-z0-9]*+(?:\s++[\w:-]++\s*+=\s*+(?:"[^"<>]*+"|'[^'<>]*+'|[^\s<>]++))*+\s*+/?>"""
_MARKUP = regex.compile(f"{_TAG}|{MARKER.pattern}")
# Whole grapheme clusters, so that an accent stays with its letter and an emoji stays in one piece.
_TOKEN = regex.compile(r"(?:(?=[\p{L}\p{N}_])\X)+|(?:(?![\p{L}\p{N}_\s])\X)+")


class Word(NamedTuple):
    """A run of word characters or of punctuation. `markup` is set inside an HTML tag or a marker such as [UNK]."""

    text: str
    start: int
    end: int
    markup: bool = False

    def becomes(self, new: str) -> "Edit":
        """The edit that puts exactly `new` in this word's place."""
        return Edit(self.start, self.end, new)

    def becomes_cased(self, new: str) -> "Edit":
        """The edit that puts `new` in this word's place, in capitals or capitalised if the word is."""
        if len(self.text) > 1 and self.text.isupper():
            new = new.upper()
        elif self.text[:1].isupper():
            new = new[:1].upper() + new[1:]
        return self.becomes(new)


class Edit(NamedTuple):
    """Characters `start` to `end` of the original become `new`. An insertion has `start == end`."""

    start: int
    end: int
    new: str


class Text:
    """A string and its words. Edits always refer to offsets in the original string."""

    def __init__(self, string: str) -> None:
        self.string = string
        covered = bytearray(len(string))
        for tag in _MARKUP.finditer(string):
            covered[tag.start() : tag.end()] = b"\1" * len(tag[0])
        self.words = [
            Word(m[0], m.start(), m.end(), 1 in covered[m.start() : m.end()]) for m in _TOKEN.finditer(string)
        ]
        self._starts = [word.start for word in self.words]
        self._ends = [word.end for word in self.words]

    def apply(self, edits: Iterable[Edit]) -> str:
        """The string with `edits` made, and every other character as it was."""
        parts, done = [], 0
        for start, end, new in sorted(edits, key=lambda edit: edit[:2]):
            if not done <= start <= end <= len(self.string):
                raise ValueError(f"the edit of characters {start} to {end} overlaps another or lies outside the text")
            parts += [self.string[done:start], new]
            done = end
        return "".join([*parts, self.string[done:]])

    def variants(self, edits: Sequence[Edit], after: Sequence[Edit] = ()) -> Sequence[str]:
        """One string for each edit, on top of the edits in `after`, which lie elsewhere.

        They are made when read, so that a long text's variants take no memory.
        """
        if after:
            grown = {
                at: sum(len(e.new) - e.end + e.start for e in after if e.end <= at) for at in {e.start for e in edits}
            }
            edits = [Edit(start + grown[start], end + grown[start], new) for start, end, new in edits]
        return _Variants(self.apply(after), edits)

    def changed_words(self, edits: Iterable[Edit]) -> int:
        """How many words the edits touch. An insertion counts as one, and an edit that changes nothing as none."""
        return sum(
            max(1, bisect_left(self._starts, end) - bisect_right(self._ends, start))
            for start, end, new in edits
            if self.string[start:end] != new
        )

    def edits_to(self, other: str) -> list[Edit]:
        """Word edits that lead to `other`, disregarding case and spacing."""
        theirs = Text(other).words
        matcher = difflib.SequenceMatcher(
            None, [w.text.lower() for w in self.words], [w.text.lower() for w in theirs], autojunk=False
        )
        edits = []
        for operation, i, i_end, j, j_end in matcher.get_opcodes():
            if operation == "equal":
                continue
            old = self.words[i:i_end]
            new = other[theirs[j].start : theirs[j_end - 1].end] if j < j_end else ""
            if not old:
                at = self.words[i - 1].end if i else 0
                edits += [Edit(at, at, f" {chunk}" if i else f"{chunk} ") for chunk in new.split()]
            elif len(old) == len(new.split()):
                edits += [word.becomes(chunk) for word, chunk in zip(old, new.split(), strict=True)]
            else:
                edits.append(Edit(old[0].start, old[-1].end, new))
        return edits


class _Variants(Sequence[str]):
    def __init__(self, string: str, edits: Sequence[Edit]) -> None:
        self._string, self._edits = string, edits

    def __len__(self) -> int:
        return len(self._edits)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        string = self._string
        if isinstance(index, slice):
            return [string[:start] + new + string[end:] for start, end, new in self._edits[index]]
        start, end, new = self._edits[index]
        return string[:start] + new + string[end:]
