"""SEM: Wang et al. (2021), "Natural Language Adversarial Defense through Synonym Encoding"."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import bench
from bench import Context, CounterFitted, Example, Outputs, Recipe, Resource, Setting, Stage, Text, Victim

from .rewriting import WordRewriter, plain_words, visible_before

_VOCABULARY, _COMMONEST, _NEIGHBOURS = 50_000, 15, 10
# Squared distance 0.5 between unit vectors.
_LEAST_COSINE = 0.75


def representatives(words: Sequence[str], neighbours: Sequence[Sequence[str] | None]) -> dict[str, str]:
    """Each word's representative, for words by falling frequency. `None` marks a word that has no vector."""
    near = dict(zip(words, neighbours, strict=True))
    fixed = {word for rank, word in enumerate(words) if rank < _COMMONEST or len(word) == 1 or near[word] is None}
    chosen: dict[str, str] = {}
    for word in words:
        if word in fixed:
            chosen[word] = word
        elif word not in chosen:
            others = near[word] or ()
            chosen[word] = next((chosen[other] for other in others if other in chosen), word)
            chosen |= {other: chosen[word] for other in others if other not in chosen and other not in fixed}
    return chosen


def encoder(table: Mapping[str, str]) -> WordRewriter:
    return WordRewriter(lambda word: table.get(word, word))


class SynonymClusters(Stage):
    """The words that another stands for, saved as `table`."""

    uses_victim = False

    def title(self) -> str:
        return "synonym clusters"

    def verb(self) -> str:
        return "find"

    def resources(self) -> Sequence[Resource]:
        return [CounterFitted()]

    def flops(self, setting: Setting) -> float:
        return 0

    def run(self, context: Context) -> Outputs:
        counts: Counter[str] = Counter()
        for chunk, count in Counter(
            chunk for example in context.train for chunk in example.text.lower().split()
        ).items():
            for word in plain_words(Text(chunk)):
                counts[word.text] += count
        words = [word for word, _ in counts.most_common(_VOCABULARY)]
        chosen = representatives(words, CounterFitted().neighbours(words, _NEIGHBOURS, _LEAST_COSINE, among=set(words)))
        return {"table": {word: other for word, other in chosen.items() if other != word}}


class EncodedClassification(bench.Classification):
    def __init__(self, victim: Victim, table: Mapping[str, str]) -> None:
        super().__init__(victim)
        self._encode = encoder(table)

    def texts(self, batch: Sequence[Example], rng: np.random.Generator) -> list[str]:
        return self._encode(example.text for example in batch)


class EncodedTraining(Stage):
    recipe: Recipe

    def title(self) -> str:
        return "victim on encoded synonyms"

    def needs(self) -> Mapping[str, Stage]:
        return {"clusters": SynonymClusters()}

    def run(self, context: Context) -> Outputs:
        victim = context.new_victim()
        bench.fit(context, EncodedClassification(victim, context.saved["clusters"]["table"]), self.recipe)
        return {"victim": victim}


@bench.register("sem")
class Sem(bench.Defense):
    """Map each cluster of synonyms to one word, in training and in every query (Wang et al., 2021)."""

    requires = frozenset({"trainable"})
    Options = Recipe
    options: Recipe

    @classmethod
    def defaults(cls, setting: Setting) -> dict[str, Any]:
        return setting.recipe()

    def stages(self) -> Mapping[str, Stage]:
        return {"clusters": SynonymClusters(), "victim": EncodedTraining(recipe=self.options)}

    def load(self, context: Context) -> None:
        self._encode = encoder(context.saved["clusters"]["table"])

    def rewrite(self, texts: Sequence[str], seeds: Sequence[int]) -> list[str]:
        return self._encode(texts)

    def visible(self, text: str) -> str:
        return visible_before(self.victim, text)
