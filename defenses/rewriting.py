"""Replacing words one by one, for defenses that need no context to do it."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from bench import Text, Victim, Word

# What lies between spaces, except that the spaces inside angle brackets do not count.
_CHUNK = re.compile(r"((?:<[^<>]*>|[^ ])*) ")


def chunks(text: str) -> list[str]:
    """The parts of a text that single spaces join. A tag stays in one."""
    return _CHUNK.findall(f"{text} ") if "<" in text else text.split(" ")


def plain_words(text: Text) -> list[Word]:
    """The words that are made of letters, lie outside markup and are no part of a contraction."""
    return [w for w in text.words if w.text.isalpha() and not w.markup and not _contracted(text.string, w)]


def _contracted(string: str, word: Word) -> bool:
    """As in "isn't", or in the "'ve" of tokenised text."""
    clitic = string[word.start - 1 : word.start] in ("'", "’") and word.text.lower() in (
        "s",
        "t",
        "d",
        "m",
        "re",
        "ve",
        "ll",
    )
    return clitic or string[word.end : word.end + 2].lower() in ("'t", "’t")


class WordRewriter:
    """Applies a function of lower-case words to a text's plain words, keeping their case and all else.

    An attack's texts differ in few words, so each chunk between spaces is rewritten once and remembered.
    """

    def __init__(self, replace: Callable[[str], str]) -> None:
        self._word = lru_cache(maxsize=200_000)(replace)
        self._chunk = lru_cache(maxsize=200_000)(self._rewritten)

    def __call__(self, texts: Iterable[str]) -> list[str]:
        return [" ".join(map(self._chunk, chunks(text))) for text in texts]

    def _rewritten(self, chunk: str) -> str:
        text = Text(chunk)
        pairs = [(word, self._word(word.text.lower())) for word in plain_words(text)]
        return text.apply(word.becomes_cased(new) for word, new in pairs if new != word.text.lower())


def visible_before(victim: Victim, text: str) -> str:
    """What decides the answer behind a `WordRewriter`: the victim's prefix, unless that ends inside a tag."""
    prefix = victim.visible(text)
    return text if prefix.rfind("<") > prefix.rfind(">") else prefix
