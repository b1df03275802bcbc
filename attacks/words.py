"""What the word-level attacks share: the words of a text, their synonyms and their importance."""

import re
from collections.abc import Generator, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

import bench
from bench import ATTACK_STOP_WORDS, Edit, Prediction, Probe, Proposal, Text, Word, WordNet

UNK = "[UNK]"
_FORMS_OF_BE = frozenset({"be", "is", "are", "am"})
_OPENATTACK_TOKEN = re.compile(r"\w+|[^\w\s]+")


Quirk = Literal["text", "fragments", "threshold", "window", "leak", "last-word", "softmax"]


class WordOptions(bench.Attack.Options):
    compat: Literal["openattack"] | Quirk | None = None
    """Behave as OpenAttack 2.1.1 does, bugs included; or in just one respect, to measure its effect."""

    def copies(self, quirk: Quirk) -> bool:
        return self.compat in ("openattack", quirk)


class Sentence:
    """The text that an attack edits, split into words.

    By default it is the user's text, and an edit changes only its own span. OpenAttack instead lower-cases it and
    joins its tokens with single spaces; such a sentence is `rebuilt`.
    """

    def __init__(self, text: Text, words: Sequence[Word], original: str, rebuilt: bool) -> None:
        self.text, self.words, self.rebuilt, self._original = text, words, rebuilt, original
        self.lowered = [word.text.lower() for word in words]

    @classmethod
    def of(cls, text: Text, rebuilt: bool) -> "Sentence":
        if rebuilt:
            return cls.spaced(openattack_tokens(text.string.lower()), text.string.lower())
        return cls(text, text.words, text.string, rebuilt=False)

    @classmethod
    def spaced(cls, tokens: Sequence[str], original: str) -> "Sentence":
        words, start = [], 0
        for token in tokens:
            words.append(Word(token, start, start + len(token)))
            start += len(token) + 1
        return cls(Text(" ".join(tokens)), words, original, rebuilt=True)

    def __len__(self) -> int:
        return len(self.words)

    def editable(self, index: int) -> bool:
        return self.lowered[index] not in ATTACK_STOP_WORDS and not self.words[index].markup

    def edit(self, index: int, new: str) -> Edit:
        return self.words[index].becomes_cased(new)

    def proposal(self, edits: Sequence[Edit]) -> Proposal:
        return Proposal(self.text.apply(edits) if self.rebuilt else tuple(edits))

    def probe_unknowns(self, count: int | None = None) -> Generator[Probe, Any, tuple[NDArray[np.float64], Prediction]]:
        """Ask for the text, and for it with each of the first `count` words in turn replaced by [UNK]."""
        edits = [word.becomes(UNK) for word in self.words[:count]]
        answer: Prediction = yield Probe(self.text.variants([Edit(0, len(self.text.string), self._original), *edits]))
        return answer.probs[0], answer[1:]


def openattack_tokens(text: str) -> list[str]:
    return _OPENATTACK_TOKEN.findall(text)


def importance(original: NDArray[np.float64], unknowns: Prediction, label: int) -> NDArray[np.float64]:
    """How far each [UNK] lowers the label's probability, plus how far it raises another class's if that then leads."""
    top = unknowns.probs.argmax(axis=1)
    scores: NDArray[np.float64] = original[label] - unknowns.probs[:, label]
    gain: NDArray[np.float64] = (top != label) * (unknowns.probs.max(axis=1) - original[top])
    return scores + gain


def by_falling(scores: Sequence[float] | NDArray[np.float64]) -> list[int]:
    """Indices from the highest score down, the earlier first on a tie."""
    order: list[int] = np.argsort(-np.asarray(scores, dtype=np.float64), kind="stable").tolist()
    return order


def wordnet_synonyms(word: str, part: str, fragments: bool = False) -> list[str]:
    """The lemmas of the word's senses as that part of speech, in WordNet's order.

    Phrases are left out. With `fragments` they are cut to their first word as OpenAttack cuts them, which makes
    "plastic" (film) a synonym of "films".
    """
    if word in _FORMS_OF_BE:
        return []
    lemmas = [lemma.lower().split("_") for lemma in WordNet().lemmas(word, part)]
    return [
        found for found in dict.fromkeys(parts[0] for parts in lemmas if fragments or len(parts) == 1) if found != word
    ]
