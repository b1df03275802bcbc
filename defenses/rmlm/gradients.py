"""RMLM's differentiable stand-in: the Gumbel relaxation that it is trained with. Importing it imports torch."""

from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import bench
from bench import EditScores, GradientQuery

from .corruption import Tokens
from .defender import Defender
from .inference import Passes
from .sampling import gumbel_noise


class _Draw(NamedTuple):
    """One pass's margin, and its gradients (tokens × width), which are zero at the overwritten tokens."""

    margin: float
    #: By the victim's embedding of each input token, as far as that token reaches the victim.
    at_victim: Tensor
    #: By the defender's, or None without a defender.
    at_defender: Tensor | None


@dataclass(frozen=True)
class Relaxation:
    """One pass in which the victim reads the defender's soft tokens. Detection is left to the attack's queries.

    A defender that is sure to copy a token has a flat softmax there, though it would copy another token as surely. So
    an edit's score has two terms: the gradient through the defender, and the victim's gradient times the share of the
    soft token that is a copy.
    """

    #: The transformation alone, without a sampler.
    passes: Passes
    defender: Defender | None

    def edit_scores(self, query: GradientQuery) -> EditScores:
        """The mean over one pass for each of the query's seeds."""
        victim = self.passes.victim
        row, *edited_rows = victim.encode([query.text, *query.variants()])
        draws = [self._draw(query, seed) for seed in query.seeds]
        changes = bench.TokenChanges(row, edited_rows)
        at_victim = torch.stack([draw.at_victim for draw in draws])
        scores = changes.scores(at_victim.mean(dim=0), victim.network.embedding)
        if self.defender is not None:
            at_defender = torch.stack([draw.at_defender for draw in draws if draw.at_defender is not None])
            scores += changes.scores(at_defender.mean(dim=0), self.defender.lm.body.get_input_embeddings())
        return EditScores(fmean(draw.margin for draw in draws), scores)

    def _draw(self, query: GradientQuery, seed: int) -> _Draw:
        network = self.passes.victim.network
        tokens, corrupted, _ = self.passes.tokens([query.text], [seed], 1)
        is_intact = torch.from_numpy(corrupted == tokens.ids).to(network.device)[:, None]
        ids, mask = network.pad(tokens.rows(corrupted))
        if self.defender is None:
            with bench.watching_embeddings(network.embedding) as embedded:
                (margin,), (gradient,) = bench.margin_gradients(network(ids, mask), [query.label], embedded)
            return _Draw(margin, gradient[0] * is_intact, None)

        with bench.watching_embeddings(self.defender.lm.body.get_input_embeddings()) as embedded:
            soft, copied = _soft_tokens(self.defender, tokens, corrupted, network.embedding.weight.detach(), seed)
            logits = network.classify(soft[None], mask)
            (margin,), (at_soft, at_defender) = bench.margin_gradients(logits, [query.label], [soft, embedded[0]])
        # A token that the defender does not resample reaches the victim even if it was overwritten.
        is_resampled = self.defender.to_tensor(self.defender.is_resampled(tokens))[:, None]
        reaching = torch.where(is_resampled, copied[:, None] * is_intact, 1)
        return _Draw(margin, at_soft * reaching, at_defender[0] * is_intact)


def _soft_tokens(
    defender: Defender, tokens: Tokens, corrupted: NDArray[np.int64], table: Tensor, seed: int
) -> tuple[Tensor, Tensor]:
    """`Defender.soft_embeddings` with seeded noise, and the weight that each mixture gives to the original token."""
    resampled = defender.to_tensor(defender.is_resampled(tokens))
    logits = defender.logits(defender.lm.features(tokens.rows(corrupted))[resampled])
    generator = torch.Generator(defender.device).manual_seed(seed)
    weights = (logits + gumbel_noise(len(logits), logits.shape[1], logits.device, generator)).softmax(dim=1)
    soft = table[defender.to_tensor(tokens.ids)].index_put((resampled,), weights @ defender.head_rows(table))
    copied = weights.new_ones(len(resampled))
    columns = defender.to_tensor(defender.columns(tokens.ids))
    copied[resampled] = weights.detach().gather(1, columns[resampled, None])[:, 0]
    return soft, copied
