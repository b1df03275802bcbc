"""The adaptive attack of Wang et al. (2023), reconstructed from their paper: they released no code for it."""

from collections.abc import Generator, Sequence
from typing import Any

import bench
from bench import Edit, Prediction, Probe

from .pwws import Move, Pwws
from .words import Sentence

TRIGGERS = ("[MASK]", "[SEP]", "[unused0]")


@bench.register("trigger-pwws")
class TriggerPwws(Pwws):
    """PWWS that may also insert [MASK], [SEP] or [unused0] after a word. A reconstruction."""

    def stand_ins(self) -> Sequence[str]:
        return ["trigger-pwws is reconstructed from the paper's description, and unverified"]

    def expected_queries(self, words: float) -> float:
        return super().expected_queries(words) + 2 * words

    def moves(self, sentence: Sentence, label: int, original: float) -> Generator[Probe, Any, list[Move]]:
        substitutions = yield from super().moves(sentence, label, original)
        positions = [move.position for move in substitutions]
        edits = [
            Edit(sentence.words[i].end, sentence.words[i].end, f" {token}") for i in positions for token in TRIGGERS
        ]
        answer: Prediction = yield Probe(sentence.text.variants(edits), candidates=True)
        scores = answer.probs[:, label].reshape(len(positions), len(TRIGGERS))
        insertions = [
            Move(position, edits[row * len(TRIGGERS) + scores[row].argmin()], original - scores[row].min())
            for row, position in enumerate(positions)
        ]
        return substitutions + insertions
