"""The lookup table: for each token, what it may be replaced with."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

import bench
from bench import Context, HubModel, Outputs, Resource, Setting, Stage, WordNet

EMPTY = -1
_BLOCK = 1024


def fill_table(
    synonyms: Sequence[Sequence[int]], width: int, unk: int, mask: int, rng: np.random.Generator
) -> NDArray[np.int32]:
    """Each row's synonyms, then random tokens, [UNK] and [MASK] until a fifth of the row is left empty."""
    table = np.full((len(synonyms), width), EMPTY, dtype=np.int32)
    for token, found in enumerate(synonyms):
        filler = max(width - len(found) - width // 5, 0)
        random, unknown = filler // 5, filler // 10
        row = [
            *found[:width],
            *rng.integers(len(synonyms), size=random),
            *[unk] * unknown,
            *[mask] * (filler - random - unknown),
        ]
        table[token, : len(row)] = row
    return table


class LookupTable(Stage):
    """Saved as `table`: tokens × width, with -1 in the empty slots at the end of a row."""

    uses_victim = False
    model: str
    width: int
    synonyms: Literal["wordnet", "embedding"]

    def title(self) -> str:
        return f"RMLM's lookup table of width {self.width}"

    def verb(self) -> str:
        return "build"

    def resources(self) -> Sequence[Resource]:
        return [HubModel(self.model, masked_lm=True), *([WordNet()] if self.synonyms == "wordnet" else [])]

    def flops(self, setting: Setting) -> float:
        return 4e11

    def run(self, context: Context) -> Outputs:
        lm = bench.MaskedLM(self.model)
        words = {token: word for token in range(len(lm.tokenizer)) if (word := lm.spelling([token])) and word.isalpha()}
        found = self._from_wordnet(words) if self.synonyms == "wordnet" else self._from_embeddings(lm, list(words))
        rng = np.random.default_rng(bench.derive_seed("table", context.seed))
        synonyms = [found.get(token, []) for token in range(len(lm.tokenizer))]
        return {"table": fill_table(synonyms, self.width, lm.tokenizer.unk_token_id, lm.tokenizer.mask_token_id, rng)}

    def _from_wordnet(self, words: dict[int, str]) -> dict[int, list[int]]:
        tokens = {word: token for token, word in words.items()}

        def synonyms(word: str) -> list[int]:
            lemmas = dict.fromkeys(lemma.lower() for lemma in WordNet().lemmas(word.lower()))
            return [tokens[lemma] for lemma in lemmas if lemma in tokens and lemma != word.lower()]

        return {token: synonyms(word) for token, word in words.items()}

    def _from_embeddings(self, lm: bench.MaskedLM, tokens: list[int]) -> dict[int, list[int]]:
        from torch.nn.functional import normalize

        vectors = normalize(lm.body.get_input_embeddings().weight.detach()[tokens])
        count = min(self.width + 1, len(tokens))
        nearest = [row for block in vectors.split(_BLOCK) for row in (block @ vectors.T).topk(count).indices.tolist()]
        return {
            token: [tokens[i] for i in row if tokens[i] != token] for token, row in zip(tokens, nearest, strict=True)
        }
