"""Character attacks: random typos after Nighojkar (2021), and the worst-case search of Pruthi et al. (2019)."""

from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np
import regex

import bench
from bench import NLTK_STOP_WORDS, TYPOS, Edit, Prediction, Proposal, Search, Target, Text, Word

SHORTEST = 4
_LETTER = regex.compile(r"(?=\p{L})\X")
_LETTERS = regex.compile(f"(?:{_LETTER.pattern})+")


def letter_runs(text: Text, shortest: int = SHORTEST) -> list[Word]:
    """The runs of letters that may be edited: long enough, outside markup, and no stop words."""
    runs = [
        Word(run[0], word.start + run.start(), word.start + run.end())
        for word in text.words
        if not word.markup
        for run in _LETTERS.finditer(word.text)
    ]
    return [run for run in runs if len(_letters(run)) >= shortest and run.text.lower() not in NLTK_STOP_WORDS]


def _letters(word: Word) -> list[str]:
    return list(word.text) if word.text.isascii() else _LETTER.findall(word.text)


class TypoAttack(bench.Attack):
    """Misspell up to `words` words. At random a word gets every operation in turn; in the worst case any one."""

    edit_level: Literal["word", "character"] = "character"
    operations: ClassVar[Sequence[str]]
    words: ClassVar[int]

    class Options(bench.Attack.Options):
        search: Literal["random", "worst"] = "random"
        """One random text for each example, or a greedy search through every single edit."""

    options: Options

    def reads_scores(self) -> bool:
        return self.options.search == "worst"

    def expected_queries(self, words: float) -> float:
        per_word = 80 if "add" in self.operations else 3 * len(self.operations)
        return 2 if self.options.search == "random" else self.words * words * per_word

    def search(self, target: Target) -> Search:
        if self.options.search == "worst":
            yield from self._worst(target, self.eligible(target.text))
        elif edits := self.fixed_candidate(target):
            yield Proposal(edits)

    def fixed_candidate(self, target: Target) -> list[Edit] | None:
        if self.options.search == "worst":
            return None
        words, rng = self.eligible(target.text), np.random.default_rng(target.seed)
        chosen = sorted(rng.choice(len(words), min(self.words, len(words)), replace=False))
        return [self.random_edit(words[index], rng) for index in chosen]

    def eligible(self, text: Text) -> list[Word]:
        return [
            word for word in letter_runs(text) if any(TYPOS[name].every(_letters(word)) for name in self.operations)
        ]

    def random_edit(self, word: Word, rng: np.random.Generator) -> Edit:
        letters = _letters(word)
        for name in self.operations:
            if typos := TYPOS[name].every(letters):
                letters = typos[rng.integers(len(typos))]
        return word.becomes("".join(letters))

    def single_edits(self, words: Sequence[Word]) -> list[Edit]:
        """By operation (drops before swaps, as in Pruthi's code), then word, then position."""
        edits = (
            w.becomes("".join(t))
            for name in reversed(self.operations)
            for w in words
            for t in TYPOS[name].every(_letters(w))
        )
        return list(dict.fromkeys(edits))

    def _worst(self, target: Target, words: Sequence[Word]) -> Search:
        kept: list[Edit] = []
        for _ in range(self.words):
            edits = self.single_edits([word for word in words if all(word.start != edit.start for edit in kept)])
            if not edits:
                return
            answer: Prediction = yield Proposal(*([*kept, edit] for edit in edits))
            kept.append(edits[answer.probs[:, target.label].argmin()])


class DropAttack(TypoAttack):
    """Nighojkar's "drop" can also be read as dropping whole words."""

    class Options(TypoAttack.Options):
        unit: Literal["character", "word"] = "character"
        """Drop one inner letter of each chosen word, or the whole word."""

    options: Options

    def check(self) -> None:
        self.edit_level = self.options.unit

    def eligible(self, text: Text) -> list[Word]:
        return letter_runs(text, shortest=1) if self.options.unit == "word" else super().eligible(text)

    def random_edit(self, word: Word, rng: np.random.Generator) -> Edit:
        return word.becomes("") if self.options.unit == "word" else super().random_edit(word, rng)

    def single_edits(self, words: Sequence[Word]) -> list[Edit]:
        return [word.becomes("") for word in words] if self.options.unit == "word" else super().single_edits(words)


_FAMILIES: dict[str, tuple[type[TypoAttack], Sequence[str], str]] = {
    "swap": (TypoAttack, ["swap"], "Swap two adjacent inner letters"),
    "drop": (DropAttack, ["drop"], "Drop an inner letter"),
    "swap-drop": (TypoAttack, ["swap", "drop"], "Swap two inner letters and drop one"),
    "add": (TypoAttack, ["add"], "Insert a letter"),
    "keyboard": (TypoAttack, ["keyboard"], "Replace an inner letter with a neighbouring key"),
}
for _family, (_base, _operations, _summary) in _FAMILIES.items():
    for _count, _where in ((1, "one word"), (2, "each of two words")):
        _members = {
            "operations": _operations,
            "words": _count,
            "__doc__": f"{_summary} in {_where}.",
            "__module__": __name__,
        }
        bench.register(f"{_family}-{_count}")(type(f"{_family.title().replace('-', '')}{_count}", (_base,), _members))
