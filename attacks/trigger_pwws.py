"""The adaptive attack on RMLM, reconstructed from the paper: its authors released no code for it."""

from collections.abc import Generator, Sequence
from typing import Any

import bench
from bench import Edit, Prediction, Probe, Target

from .pwws import Move, Pwws
from .words import Sentence

#: The tokens that the paper names. A defender's masked language model may turn them into harmful words.
TRIGGERS = ("[MASK]", "[SEP]", "[unused0]")
_EXTRA_QUERIES_PER_WORD = 2  # ours: a rough figure, for estimates of time


@bench.register("trigger-pwws")
class TriggerPwws(Pwws):
    """PWWS that may also insert [MASK], [SEP] or [unused0] after a word. A reconstruction.

    Paper (Wang et al., 2023): https://aclanthology.org/2023.acl-long.155.pdf
    """

    title = "Trigger-PWWS"
    paper = "https://aclanthology.org/2023.acl-long.155.pdf"
    version = 2

    def stand_ins(self) -> Sequence[str]:
        return ["trigger-pwws is reconstructed from the paper's description, and unverified"]

    def expected_queries(self, words: float) -> float:
        return super().expected_queries(words) + _EXTRA_QUERIES_PER_WORD * words

    def moves(self, sentence: Sentence, target: Target, original: float) -> Generator[Probe, Any, list[Move]]:
        """PWWS's substitutions, then the best legal trigger to insert after each editable word."""
        substitutions = yield from super().moves(sentence, target, original)
        triggers: dict[int, list[Edit]] = {}
        for move in substitutions:
            end = sentence.words[move.position].end
            edits = self.legal(target, [Edit(end, end, f" {trigger}") for trigger in TRIGGERS])
            if edits:
                triggers[move.position] = edits

        probed = [edit for edits in triggers.values() for edit in edits]
        answer: Prediction = yield Probe(sentence.text.variants(probed), candidates=True, rejections=False)
        label_probs = dict(zip(probed, answer.probs[:, target.label].tolist(), strict=True))

        insertions = []
        for position, edits in triggers.items():
            best = min(edits, key=label_probs.__getitem__)
            insertions.append(Move(position, best, gain=original - label_probs[best]))
        return substitutions + insertions
