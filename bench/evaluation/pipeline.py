"""A loaded defense, or a stack of them, as the engine asks it."""

from collections.abc import Callable, Sequence
from functools import partial

from bench.core.defense import Defense, apply_rewrite, has_shortcuts
from bench.core.gradients import EditScorer, EditScores, GradientQuery, checked_scores
from bench.core.hashing import derive_seed
from bench.core.prediction import Prediction, checked
from bench.core.reading import EVERYTHING, Arithmetic, Reading
from bench.core.straight_through import straight_through
from bench.victims.arithmetic import screening_in


def is_randomized(defenses: Sequence[Defense]) -> bool:
    """Whether a stack of defenses, or the victim behind it, may answer the same text differently."""
    victim = defenses[-1].setting.chosen_victim
    return any(defense.randomized for defense in defenses) or (victim is not None and victim.randomized)


class Pipeline:
    """Defenses that only rewrite (`fronts`), followed by one that predicts (`last`)."""

    def __init__(self, parts: Sequence[Defense]) -> None:
        self.parts = parts
        *self.fronts, self.last = parts
        self.randomized = is_randomized(parts)
        self.has_shortcuts = has_shortcuts(self.last)
        self.classes = len(self.last.setting.classes)
        self.pairs = self.last.setting.pairs
        #: Told how many texts each call is about to answer.
        self.on_call: Callable[[int], None] = lambda count: None

    def predict(self, texts: Sequence[str], seeds: Sequence[int]) -> Prediction:
        """The stack's answer to each text under its seed. A malformed answer raises."""
        self.on_call(len(texts))
        answer = self.last.predict(self._through_fronts(texts, seeds), list(seeds))
        return checked(answer, len(texts), self.classes)

    def predict_for(
        self, texts: Sequence[str], seeds: Sequence[int], reading: Reading, arithmetic: Arithmetic
    ) -> Prediction:
        """As much of that answer as `reading` asks for, with the transformers behind the fronts in `arithmetic`."""
        if reading == EVERYTHING and arithmetic == "fp32":
            return self.predict(texts, seeds)
        self.on_call(len(texts))
        rewritten = self._through_fronts(texts, seeds)
        predict = partial(self.last.predict_for, reading=reading) if self.has_shortcuts else self.last.predict
        with screening_in(arithmetic):
            answer = predict(rewritten, list(seeds))
        return checked(answer, len(texts), self.classes)

    def edit_scores(self, queries: Sequence[GradientQuery]) -> list[EditScores]:
        """The last defense's first-order scores, passed straight through the fronts. Malformed ones raise."""
        self.on_call(sum(len(query.seeds) for query in queries))
        score: EditScorer = self._last_edit_scores
        for depth, front in reversed(list(enumerate(self.fronts))):
            rewrite = partial(self._through_front, depth)
            score = partial(straight_through, rewrite=rewrite, score=score, each_edit=front.rewrites_cheaply)
        return list(score(queries))

    def only_rewrites(self) -> bool:
        """Whether the stack does nothing but change the text before the victim reads it."""
        return not self.last.defines("predict")

    def is_bare_victim(self) -> bool:
        """Whether no code of a defense stands between a text and the victim's answer."""
        return not self.fronts and not any(map(self.last.defines, ("predict", "rewrite", "visible", "load")))

    def rewrite(self, texts: Sequence[str], seeds: Sequence[int]) -> Sequence[str]:
        """What the victim reads, if the defenses do no more than rewrite."""
        return apply_rewrite(self.last, self._through_fronts(texts, seeds), list(seeds))

    def visible(self, text: str) -> str:
        """The prefix of `text` that decides a deterministic answer. How a pair is cut depends on both of its texts."""
        return text if self.fronts or self.pairs else self.last.visible(text)

    def _last_edit_scores(self, queries: Sequence[GradientQuery]) -> list[EditScores]:
        return checked_scores(self.last.edit_scores(queries), queries)

    def _through_fronts(self, texts: Sequence[str], seeds: Sequence[int]) -> list[str]:
        texts = list(texts)
        for depth in range(len(self.fronts)):
            texts = self._through_front(depth, texts, seeds)
        return texts

    def _through_front(self, depth: int, texts: Sequence[str], seeds: Sequence[int]) -> list[str]:
        front = self.fronts[depth]
        # Each randomised layer gets seeds of its own, so that their draws are independent.
        front_seeds = [derive_seed(seed, depth) for seed in seeds] if front.randomized else list(seeds)
        return list(apply_rewrite(front, texts, front_seeds))
