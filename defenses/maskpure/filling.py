"""MaskPure's masked LM: its fine-tuning, and the words that it writes into masks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

import bench
from bench import Context, Example, HubModel, Outputs, Recipe, Resource, Setting, Stage

if TYPE_CHECKING:
    from torch import Tensor

# BERT's masking (Devlin et al., 2018). A selected token that is neither masked nor replaced stays as it is.
SELECTED_SHARE = 0.15  # of the tokens
MASKED_SHARE = 0.8  # of the selected tokens
REPLACED_SHARE = 0.1  # of the selected tokens, by a random one

SPECIAL_TOKENS = 2  # around each row
CACHED_WORDS = 200_000  # ours
TRAINING_COST = 6  # in forward passes without the head; ours, for estimates of time


class MaskedLanguageModelling(bench.Objective):
    """The cross-entropy of the selected tokens. Of a sentence pair it reads the second text."""

    def __init__(self, lm: bench.MaskedLM, max_length: int) -> None:
        super().__init__(lm)
        self._lm = lm
        self._encode = bench.hub_encoder(lm.tokenizer, max_length, cleaned=False)

    def validate(self, examples: Sequence[Example], rng: np.random.Generator) -> float:
        """The mean loss, negated so that higher is better."""
        return -sum(loss.item() for loss in self.loss_terms(examples, rng))

    def loss_terms(self, batch: Sequence[Example], rng: np.random.Generator) -> Iterator[Tensor]:
        """Each term has few enough tokens for their vocabulary-wide logits."""
        from torch.nn.functional import cross_entropy

        lm = self._lm
        rows = self._encode([bench.split_pair(example.text)[1] for example in batch])
        corrupted, is_selected = zip(*(self._corrupt(row, rng) for row in rows), strict=True)
        selected_count = max(1, sum(int(flags.sum()) for flags in is_selected))
        for indices in bench.length_batches(rows, lm.device.type):
            selected = np.flatnonzero(np.concatenate([is_selected[index] for index in indices]))
            originals = np.concatenate([rows[index] for index in indices])[selected]
            features = lm.features([corrupted[index] for index in indices])
            logits = lm.decoder(features[bench.to_device(selected, lm.device)])
            yield cross_entropy(logits, bench.to_device(originals, lm.device), reduction="sum") / selected_count

    def _corrupt(self, row: Sequence[int], rng: np.random.Generator) -> tuple[list[int], NDArray[np.bool_]]:
        tokenizer = self._lm.tokenizer
        is_selected = rng.random(len(row)) < SELECTED_SHARE
        is_selected[[0, -1]] = False
        fates = rng.random(len(row))
        random_tokens = rng.integers(tokenizer.vocab_size, size=len(row))
        new_tokens = np.where(fates < MASKED_SHARE, tokenizer.mask_token_id, random_tokens)
        is_changed = is_selected & (fates < MASKED_SHARE + REPLACED_SHARE)
        return np.where(is_changed, new_tokens, row).tolist(), is_selected


class MaskedLmTraining(Stage):
    """A masked LM, fine-tuned on the training texts and saved as `lm`."""

    uses_victim = False
    model: str
    recipe: Recipe

    def title(self) -> str:
        return "MaskPure's masked LM"

    def resources(self) -> Sequence[Resource]:
        return [HubModel(self.model, masked_lm=True)]

    def flops(self, setting: Setting) -> float:
        pass_flops = HubModel(self.model).flops(setting.typical_tokens(setting.max_length))
        return TRAINING_COST * pass_flops * self.recipe.texts_seen(setting.train_rows)

    def run(self, context: Context) -> Outputs:
        lm = bench.MaskedLM(self.model)
        max_length = min(context.setting.max_length, HubModel(self.model).max_tokens())
        bench.fit(context, MaskedLanguageModelling(lm, max_length), self.recipe)
        return {"lm": lm}


class MaskFiller:
    """Writes the likeliest token into each mask, of those that are no special token and do not begin inside a word.

    Args:
        lm: The masked LM, whose weights must not change afterwards.
        max_tokens: The most that it reads at once. A longer text is filled in windows.
    """

    def __init__(self, lm: bench.MaskedLM, max_tokens: int) -> None:
        self._lm = lm
        self._window = max_tokens - SPECIAL_TOKENS
        self._pieces = lru_cache(maxsize=CACHED_WORDS)(lm.pieces)
        self._features = lm.frozen_features()
        spellings = {token: lm.spelling([token]) for token in range(len(lm.decoder.weight))}
        word_of = {token: word for token, word in spellings.items() if word is not None}
        self._words = list(word_of.values())
        self._head = bench.fast_linear(lm.decoder.weight[list(word_of)], lm.decoder.bias[list(word_of)])

    def fill(self, words: Sequence[str], is_masked: NDArray[np.bool_]) -> list[list[str]]:
        """For each row of `is_masked` (copies × words), the words that take its masks' places, from a single pass."""
        import torch

        pieces = [self._pieces(word) for word in words]
        rows = [window for flags in is_masked.tolist() for window in self._windows(pieces, flags)]
        mask_id = self._lm.tokenizer.mask_token_id
        fillers_of_row = {}
        for batch in bench.length_batches(rows, self._lm.device.type):
            tokens = torch.tensor([token for index in batch for token in rows[index]], device=self._lm.device)
            features = self._features([rows[index] for index in batch])
            columns = iter(self._head(features[tokens == mask_id]).argmax(dim=1).tolist())
            for index in batch:
                fillers_of_row[index] = [self._words[column] for column in islice(columns, rows[index].count(mask_id))]
        fillers = (filler for index in range(len(rows)) for filler in fillers_of_row[index])
        return [list(islice(fillers, count)) for count in is_masked.sum(axis=1).tolist()]

    def _windows(self, pieces: Sequence[Sequence[int]], is_masked: Sequence[bool]) -> Iterator[list[int]]:
        """One copy as rows for the masked LM, with a single mask for each masked word."""
        tokenizer = self._lm.tokenizer
        mask = [tokenizer.mask_token_id]
        tokens: list[int] = []
        for word_pieces, masked in zip(pieces, is_masked, strict=True):
            tokens += mask if masked else word_pieces
        for start in range(0, len(tokens), self._window):
            yield [tokenizer.cls_token_id, *tokens[start : start + self._window], tokenizer.sep_token_id]
