"""What the correctors share: texts as windows of words, in training and in use."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

from pydantic import Field

import bench
from bench import Context, Example, Recipe, Text

from ..rewriting import chunks, plain_words

WINDOW = 20
_LONGEST = 40
_REMEMBERED, _AT_ONCE = 50_000, 256

Window = tuple[str, ...]


@lru_cache(maxsize=200_000)
def _words_of(chunk: str) -> list[bench.Word]:
    return [word for word in plain_words(Text(chunk)) if len(word.text) <= _LONGEST]


def windows(text: str) -> list[Window]:
    """The lower-cased words that may be corrected, twenty at a time."""
    words = [word.text.lower() for chunk in chunks(text) for word in _words_of(chunk)]
    return [tuple(words[start : start + WINDOW]) for start in range(0, len(words), WINDOW)]


def commonest(found: Iterable[Window], size: int) -> dict[str, int]:
    return dict(Counter(word for window in found for word in window).most_common(size))


def as_examples(found: Sequence[Window]) -> list[Example]:
    return [Example(number, " ".join(window), 0) for number, window in enumerate(found)]


class WordRecipe(Recipe):
    """A corrector's training. It follows the data alone, so that every victim shares the result."""

    words: int = Field(default=1_500_000, ge=1)
    """Training ends with the epoch in which this many words have been seen."""
    vocabulary: int = Field(default=10_000, ge=1)
    """How many of the commonest training words it can produce."""

    def schedule_for(self, found: Sequence[Window]) -> Recipe:
        """The recipe with its epochs cut to `words`, and its rows too if one epoch would be more."""
        share = self.words / sum(map(len, found))
        rows = min(self.train_rows or len(found), max(2, math.ceil(share * len(found))))
        return self.recipe().model_copy(update={"epochs": min(self.epochs, math.ceil(share)), "train_rows": rows})


def training_windows(texts: Iterable[str]) -> list[Window]:
    if found := [window for text in texts for window in windows(text)]:
        return found
    raise ValueError("the training or validation texts hold no words of letters to learn from")


def fit_windows(
    context: Context, objective: bench.Objective, recipe: WordRecipe, train: Sequence[Window], held: Sequence[Window]
) -> None:
    schedule = recipe.schedule_for(train)
    examples = bench.sample(as_examples(train), schedule.train_rows, context.seed)
    bench.fit(context, objective, schedule, examples, validation=as_examples(held))


class WindowRewriter:
    """Applies a function of windows to texts, keeping case and all that it does not change.

    Windows are remembered, since an attack's texts differ in few of them.
    """

    def __init__(self, correct: Callable[[Sequence[Window]], Sequence[Sequence[str]]]) -> None:
        self._correct = correct
        self._known: dict[Window, Sequence[str]] = {}

    def __call__(self, texts: Sequence[str]) -> list[str]:
        if len(self._known) > _REMEMBERED:
            self._known.clear()
        cut = [windows(text) for text in texts]
        new = sorted(dict.fromkeys(w for found in cut for w in found if w not in self._known), key=len)
        for start in range(0, len(new), _AT_ONCE):
            batch = new[start : start + _AT_ONCE]
            self._known.update(zip(batch, self._correct(batch), strict=True))
        return [self._rewritten(text, found) for text, found in zip(texts, cut, strict=True)]

    def _rewritten(self, text: str, found: Sequence[Window]) -> str:
        corrected = iter([word for window in found for word in self._known[window]])
        parts = []
        for chunk in chunks(text):
            pairs = [(word, next(corrected)) for word in _words_of(chunk)]
            for word, new in reversed(pairs):
                if new != word.text.lower():
                    chunk = chunk[: word.start] + word.becomes_cased(new).new + chunk[word.end :]
            parts.append(chunk)
        return " ".join(parts)


class WordCorrector(bench.Defense):
    """A defense that passes each window of words through `correct`."""

    def correct(self, found: Sequence[Window]) -> Sequence[Sequence[str]]:
        raise NotImplementedError

    def load(self, context: Context) -> None:
        self._rewriter = WindowRewriter(self.correct)

    def rewrite(self, texts: Sequence[str], seeds: Sequence[int]) -> list[str]:
        self.own_passes += len(texts)
        return self._rewriter(texts)


def restored(module: Any, outputs: bench.Outputs, device: str) -> Any:
    module.load_state_dict(outputs["network"])
    return module.to(device).eval()


def word_accuracy(
    correct: Callable[[Sequence[Window]], Sequence[Sequence[str]]], written: Sequence[Window], meant: Sequence[Window]
) -> float:
    answers = [row for start in range(0, len(written), _AT_ONCE) for row in correct(written[start : start + _AT_ONCE])]
    same = [a == b for answer, window in zip(answers, meant, strict=True) for a, b in zip(answer, window, strict=True)]
    return 100 * sum(same) / len(same)
