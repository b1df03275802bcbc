"""A defense that answers from many random draws."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from bench.core.certificate import Certificate, vote_lower_bound
from bench.core.combiners import VOTING_COMBINERS, Combiner, combine_draws
from bench.core.defense import Defense
from bench.core.early_stopping import FIRST_ESTIMATE_DRAWS, estimate_by_few_draws, vote_until_settled
from bench.core.gradients import EditScores, GradientQuery
from bench.core.hashing import derive_seed
from bench.core.pairs import join_pair, split_pair
from bench.core.prediction import Prediction
from bench.core.reading import Reading
from bench.core.straight_through import straight_through
from bench.core.victim import TokenIds, Victim

#: A function like `EnsembleDefense.perturb`.
Perturb = Callable[[str, int, np.random.Generator], Sequence[str]]
_Answer = Callable[[Sequence[str], Sequence[int]], Prediction]

DEFAULT_DRAWS = 16  # ours, after DNE
DEFAULT_GRADIENT_DRAWS = 4  # ours
DRAWS_PER_BATCH = 8192  # in memory at once; ours


class EnsembleDefense(Defense):
    """A defense that classifies random copies of each text, and combines the answers.

    A subclass defines `perturb`, or `draw_logits` if its randomness lies inside the network. It may set `draws`,
    `combiner` and `gradient_draws` as class attributes, or override them to read its options.
    """

    randomized = True

    @property
    def draws(self) -> int:
        """The draws behind each answer."""
        return DEFAULT_DRAWS

    @property
    def combiner(self) -> Combiner:
        """How the draws become one answer: see `combine_draws`."""
        return "vote"

    @property
    def gradient_draws(self) -> int:
        """The draws over which `edit_scores` averages, for each of a query's seeds."""
        return min(self.draws, DEFAULT_GRADIENT_DRAWS)

    # Unlike a plain property, a cached one can be assigned to, as `Defense`'s attributes can.
    @cached_property
    def passes(self) -> float:  # type: ignore[override]
        """Passes through the victim for each text: one a draw."""
        return self.draws

    def perturb(self, text: str, count: int, rng: np.random.Generator) -> Sequence[str]:
        """Draw random copies of a text.

        Args:
            text: The text. Of a sentence pair it is the second, since the first cannot be attacked.
            count: How many copies to make.
            rng: The only source of randomness.

        Returns:
            The copies, each drawn independently.

        Raises:
            NotImplementedError: Unless a subclass defines it.
        """
        raise NotImplementedError(f"{type(self).__name__} must define perturb, or draw_logits and edit_scores")

    def copies(self, texts: Sequence[str], seeds: Sequence[int], count: int = 1) -> list[str]:
        """Call `perturb` for a batch.

        Args:
            texts: Texts, or sentence pairs.
            seeds: One for each text.
            count: How many copies to make of each.

        Returns:
            All copies of the first text, then all of the next, as the victim takes them.
        """
        copies = []
        for text, seed in zip(texts, seeds, strict=True):
            copies += perturbed_copies(self.perturb, text, count, np.random.default_rng(seed), self.setting.pairs)
        return copies

    def draw_rows(self, texts: Sequence[str], seeds: Sequence[int], count: int) -> list[TokenIds]:
        """Tokenise the `copies`. Override it if their token ids can be drawn without making the strings.

        Args:
            texts: Texts, or sentence pairs.
            seeds: One for each text.
            count: How many copies to make of each.

        Returns:
            The token ids of each copy, in the order of `copies`.
        """
        return self.victim.encode(self.copies(texts, seeds, count))

    def draw_logits(self, texts: Sequence[str], seeds: Sequence[int], count: int) -> NDArray[np.floating]:
        """Classify each text several times. By default the victim classifies its `copies`.

        Args:
            texts: At least one text, or sentence pair.
            seeds: One for each text, and the only source of randomness for its draws.
            count: The draws for each text.

        Returns:
            Logits (texts × draws × classes), or log-probabilities from a victim that shows no logits.
        """
        logits: NDArray[np.floating]
        if self._victim_shows_logits:
            logits = self.victim.logits(self.draw_rows(texts, seeds, count))
        else:
            logits = self.victim.predict(self.copies(texts, seeds, count)).log_probs()
        return logits.reshape(len(texts), count, -1)

    def predict(self, texts: Sequence[str], seeds: Sequence[int]) -> Prediction:
        """Combine `draws` draws for each text.

        Args:
            texts: A batch of texts.
            seeds: One for each text.

        Returns:
            The probabilities of the classes for each text.
        """
        return self._in_batches(self._combine_all_draws, texts, seeds, self.draws)

    def predict_for(self, texts: Sequence[str], seeds: Sequence[int], reading: Reading) -> Prediction:
        """Classify only as many draws as the caller needs.

        Args:
            texts: A batch of texts.
            seeds: One for each text.
            reading: If it is not exact, a few draws answer for each text on which they clearly agree. If it has no
                scores, a vote ends once the draws that are left could not change its winner.

        Returns:
            The combination of the draws that were classified.
        """
        if not reading.exact and self.draws >= 2 * FIRST_ESTIMATE_DRAWS:
            return self._in_batches(self._estimate, texts, seeds, FIRST_ESTIMATE_DRAWS)
        draws_rows = self._victim_shows_logits and type(self).draw_logits is EnsembleDefense.draw_logits
        if not reading.scores and draws_rows and self.combiner in VOTING_COMBINERS:
            return self._in_batches(self._vote_until_settled, texts, seeds, self.draws)
        return self.predict(texts, seeds)

    @property
    def _victim_shows_logits(self) -> bool:
        return type(self.victim).logits is not Victim.logits

    def _in_batches(self, answer: _Answer, texts: Sequence[str], seeds: Sequence[int], draws: int) -> Prediction:
        batch_size = max(1, DRAWS_PER_BATCH // draws)
        parts = [Prediction.empty(len(self.setting.classes))] if not texts else []
        for start in range(0, len(texts), batch_size):
            batch = slice(start, start + batch_size)
            parts.append(answer(texts[batch], seeds[batch]))
        return Prediction.join(parts)

    def _combine_all_draws(self, texts: Sequence[str], seeds: Sequence[int]) -> Prediction:
        return combine_draws(self.draw_logits(texts, seeds, self.draws), self.combiner)

    def _vote_until_settled(self, texts: Sequence[str], seeds: Sequence[int]) -> Prediction:
        rows = self.draw_rows(texts, seeds, self.draws)

        def draw(indices: Sequence[int], start: int, stop: int) -> NDArray[np.floating]:
            chosen = [row for index in indices for row in rows[index * self.draws + start : index * self.draws + stop]]
            return self.victim.logits(chosen).reshape(len(indices), stop - start, -1)

        return vote_until_settled(draw, len(texts), self.draws, self.combiner)

    def _estimate(self, texts: Sequence[str], seeds: Sequence[int]) -> Prediction:
        def draw(indices: Sequence[int], start: int, stop: int) -> NDArray[np.floating]:
            # The first draws take the query's own seed, which saves deriving one for most texts.
            stage_seeds = [derive_seed(seeds[index], start) if start else seeds[index] for index in indices]
            return self.draw_logits([texts[index] for index in indices], stage_seeds, stop - start)

        estimate, unclear = estimate_by_few_draws(draw, len(texts), self.draws, self.combiner)
        if unclear:
            answer = self.predict([texts[index] for index in unclear], [seeds[index] for index in unclear])
            estimate.probs[unclear] = answer.probs
        return estimate

    def count_votes(self, text: str, label: int, seed: int, draws: int) -> int:
        """Count a class's votes for a certificate, in draws that are independent of the answer under the same seed.

        Args:
            text: A text, or sentence pair.
            label: The index of the class.
            seed: The text's seed.
            draws: How many draws to make.

        Returns:
            How many of them give the class. `vote_lower_bound` makes a bound of it.
        """
        logits = self.draw_logits([text], [derive_seed("certify", seed)], draws)
        return int((logits.argmax(axis=2) == label).sum())

    def certify_votes(
        self,
        text: str,
        label: int,
        seed: int,
        *,
        draws: int,
        words: int,
        shift: Callable[[int], float],
        heuristic: bool = False,
    ) -> Certificate:
        """Certify a text by a vote of fresh draws.

        Args:
            text: A clean text, or sentence pair.
            label: The index of its true class.
            seed: The text's seed.
            draws: How many draws vote.
            words: How many of the text's words can be edited.
            shift: From a number of edited words to the most by which they can lower a class's share of the votes.
            heuristic: Whether to scale `shift` by the observed share, as RanMASK's code does. It guarantees nothing.

        Returns:
            No guarantee if `predict` answers wrongly. Otherwise radius 0 and the reason, without any vote, if not even
            a unanimous one would cover an edit. Otherwise the radius that the vote gives with 95% confidence.
        """
        if self.predict([text], [seed]).labels[0] != label:
            return Certificate()
        if not Certificate.from_votes(vote_lower_bound(draws, draws), words, shift).covers(1):
            return Certificate(0, reason="one edit can change so many draws that not even a unanimous vote covers it")
        votes = self.count_votes(text, label, seed, draws)
        scale = votes / draws if heuristic else 1
        return Certificate.from_votes(vote_lower_bound(votes, draws), words, lambda edited: scale * shift(edited))

    def edit_scores(self, queries: Sequence[GradientQuery]) -> Sequence[EditScores]:
        """Average the victim's margins and gradients over draws, passed straight through `perturb`.

        Args:
            queries: A batch of texts, each with its true class, its edits and its seeds.

        Returns:
            For each, the mean margin and a score for each edit. In a draw that overwrites a word, its edits score zero.
        """
        answers = []
        for query in queries:
            seeds = [derive_seed(seed, number) for seed in query.seeds for number in range(self.gradient_draws)]
            drawn = query._replace(seeds=seeds)
            answers += straight_through([drawn], self.copies, self.victim.edit_scores, self.rewrites_cheaply)
        return answers


def perturbed_copies(perturb: Perturb, text: str, count: int, rng: np.random.Generator, pairs: bool) -> list[str]:
    """Draw random copies of a text or of a sentence pair, whose first text stays as it is.

    Args:
        perturb: A function like `EnsembleDefense.perturb`.
        text: The text or pair.
        count: How many copies to make.
        rng: The only source of randomness.
        pairs: Whether `text` is a pair: the setting's `pairs`.

    Returns:
        The copies, as the victim takes them.
    """
    if not pairs:
        return list(perturb(text, count, rng))
    first, second = split_pair(text)
    return [join_pair(first, copy) for copy in perturb(second, count, rng)]
