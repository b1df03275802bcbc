"""BERT-Attack, in the form that OpenAttack gives it."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from itertools import chain, islice, product
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

import bench
from bench import (
    ATTACK_STOP_WORDS,
    Consult,
    Context,
    HubModel,
    Prediction,
    Proposal,
    ProposalAnswer,
    Resource,
    Search,
    Target,
    Text,
    Word,
)

from .language_model import LanguageModel
from .words import Sentence, WordAttack, WordOptions, argsort_descending, importance, is_english_model

# For a word of several pieces, all as in OpenAttack.
_MAX_PIECES = 12
_PREDICTIONS_PER_PIECE = 4
_MAX_COMBINATIONS = 24

_SPECIAL_TOKENS = 2  # [CLS] and [SEP]


class _WordPredictions(NamedTuple):
    """The language model's answer for one word, with an item for each of its pieces."""

    #: The ids of the likeliest replacements, best first.
    ids: list[list[int]]
    #: How many of those are plausible.
    plausible: list[int]


def spaced_words(text: Text) -> list[Word]:
    """What lies between spaces, except that markup is split from the words that it touches."""
    words: list[Word] = []
    for word in text.words:
        if words and words[-1].end == word.start and words[-1].markup == word.markup:
            previous = words[-1]
            words[-1] = Word(previous.text + word.text, previous.start, word.end, word.markup)
        else:
            words.append(word)
    return words


@bench.register("bert-attack")
class BertAttack(WordAttack):
    """Replace important words with a masked language model's predictions (Li et al., 2020).

    Paper: https://arxiv.org/abs/2004.09984
    """

    title = "BERT-Attack"
    paper = "https://arxiv.org/abs/2004.09984"
    version = 2

    class Options(WordOptions):
        model: str = bench.BERT_BASE
        """Any masked language model."""
        candidates: int = Field(default=36, ge=1)
        """Predictions tried for a one-piece word."""
        change_limit: float = Field(default=0.2, gt=0, le=1)
        """The search gives up once more than this share of the words has changed."""
        max_length: int = Field(default=512, ge=3)
        """Pieces that the language model reads. Later words are not edited."""
        precision: Literal["fp32", "bf16"] = bench.quiet_field("fp32")
        """Of the language model's encoder. bf16 is faster where the device has it."""

    options: Options

    def resources(self) -> Sequence[Resource]:
        return [HubModel(self.options.model, masked_lm=True)]

    def needs_english(self) -> bool:
        return is_english_model(self.options.model)  # a ball only filters the model's predictions

    def load(self, context: Context) -> None:
        self._helper = LanguageModel(
            self.options.model, self.options.candidates, context.device, self.options.precision
        )
        max_tokens = min(self.options.max_length, HubModel(self.options.model).max_tokens())
        if self.options.copies("length"):  # RMLM's copy reads no more than the data set's victims do
            max_tokens = min(max_tokens, self.setting.max_length)
        self._max_text_pieces = max_tokens - _SPECIAL_TOKENS

    def search(self, target: Target) -> Search:
        if self.is_futile(target):
            return
        label = target.label
        sentence = self._sentence(target)
        ranked_words = -1 if self.options.copies("last-word") else None  # OpenAttack never ranks the last word
        original, unknowns = yield from sentence.probe_unknowns(ranked_words)
        original = self._scores(original[None])[0]
        importances = importance(original, Prediction(self._scores(unknowns.probs)), label)
        predictions = yield from self._predict_words(sentence)

        max_changes = int(self.options.change_limit * len(sentence))
        changes = 0
        label_score = original[label]
        replaced: dict[int, str] = {}
        for position in argsort_descending(importances):
            if changes > max_changes:
                return
            if position >= len(predictions) or not self._is_editable(sentence, target, position):
                continue
            substitutes = yield from self._substitutes(predictions[position])
            substitutes = [word for word in substitutes if self._is_usable(sentence, target, position, word)]
            if not substitutes:
                continue
            others = replaced
            answer: ProposalAnswer = yield self._proposal(sentence, others, position, substitutes)
            if self.adapts and replaced and answer.illegal.all():  # there may be room in place of the last edit
                others = dict(list(replaced.items())[:-1])
                answer = yield self._proposal(sentence, others, position, substitutes)
            label_scores = self._scores(answer.probs)[:, label]
            best = label_scores.argmin()
            if label_scores[best] < label_score:
                changes += 1 + len(others) - len(replaced)
                replaced = others | {position: substitutes[best]}
                label_score = label_scores[best]
            elif self.options.copies("leak") and not (self.adapts and answer.illegal[-1]):
                replaced = others | {position: substitutes[-1]}  # OpenAttack leaves the last word tried, uncounted

    def _is_editable(self, sentence: Sentence, target: Target, position: int) -> bool:
        ball = self.ball(target)
        if ball is None:
            return sentence.editable(position)
        return bool(ball.replacements(sentence.words[position]))

    def _is_usable(self, sentence: Sentence, target: Target, position: int, substitute: str) -> bool:
        lowered = substitute.lower()
        if lowered == sentence.lowered[position] or lowered in ATTACK_STOP_WORDS:
            return False
        return bool(self.legal(target, [sentence.edit(position, substitute)]))

    def _proposal(self, sentence: Sentence, others: dict[int, str], position: int, substitutes: list[str]) -> Proposal:
        return Proposal(*(self._candidate(sentence, others | {position: word}) for word in substitutes))

    def _sentence(self, target: Target) -> Sentence:
        text = self.starting_text(target)
        if self.ball(target) is not None:  # a ball's words do not include the punctuation that touches them
            return Sentence.of(text, rebuilt=False)
        if self.options.copies("text"):
            lowered = text.string.lower()
            tokens = lowered.replace("\n", "").split(" ")
            return Sentence.from_tokens(tokens, lowered)
        return Sentence(text, spaced_words(text), text.string, rebuilt=False)

    def _candidate(self, sentence: Sentence, replaced: dict[int, str]) -> str | list[bench.Edit]:
        if sentence.rebuilt:
            words = [replaced.get(position, word) for position, word in enumerate(sentence.lowered)]
            return str(self._helper.model.tokenizer.convert_tokens_to_string(words))
        return [sentence.edit(position, word) for position, word in replaced.items()]

    def _scores(self, probs: NDArray[np.float64]) -> NDArray[np.float64]:
        """The scores that steer the search. OpenAttack puts the probabilities through a second softmax."""
        return Prediction.from_logits(probs).probs if self.options.copies("softmax") else probs

    def _predict_words(self, sentence: Sentence) -> Generator[Consult, Any, list[_WordPredictions]]:
        """The predictions for the words that the language model reads whole, from one pass over the unmasked text."""
        model = self._helper.model
        limit = self._max_text_pieces
        word_pieces = [model.pieces(word) for word in sentence.lowered[: limit + 1]]
        text_pieces = islice(chain.from_iterable(word_pieces), limit)
        row = [model.tokenizer.cls_token_id, *text_pieces, model.tokenizer.sep_token_id]
        answers = yield Consult(self._helper, [("top", row)])
        ids, plausible = answers[0]

        predictions = []
        start = 1  # after [CLS]
        for pieces in word_pieces:
            end = start + len(pieces)
            if end > 1 + limit:
                break
            predictions.append(_WordPredictions(ids[start:end], plausible[start:end]))
            start = end
        return predictions

    def _substitutes(self, word: _WordPredictions) -> Generator[Consult, Any, list[str]]:
        """A one-piece word's predictions, or the first few combinations of a longer word's, the most fluent first."""
        if not word.ids:
            return []
        if len(word.ids) == 1:
            plausible = word.ids[0][: word.plausible[0]]
            return self._decode([[piece] for piece in plausible])
        per_piece = [ids[:_PREDICTIONS_PER_PIECE] for ids in word.ids[:_MAX_PIECES]]
        combinations = islice(product(*per_piece), _MAX_COMBINATIONS)
        rows = [list(ids) for ids in combinations if self._decode([ids])]
        losses = yield Consult(self._helper, [("loss", row) for row in rows])
        order = np.argsort(losses, kind="stable")
        return self._decode([rows[index] for index in order])

    def _decode(self, rows: Sequence[Sequence[int]]) -> list[str]:
        """The text of each row of pieces, leaving out the rows that cannot stand for a word."""
        model = self._helper.model
        if self.options.copies("text"):  # OpenAttack lets special tokens through
            tokens = [model.tokenizer.convert_ids_to_tokens(list(row)) for row in rows]
            words = [model.tokenizer.convert_tokens_to_string(pieces) for pieces in tokens]
            return [word for word in words if "##" not in word]
        spellings = [model.spelling(row) for row in rows]
        return [spelling for spelling in spellings if spelling]
