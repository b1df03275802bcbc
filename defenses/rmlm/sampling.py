"""Random draws over a whole vocabulary. Importing this module imports torch."""

import math

import torch
from torch import Tensor, nn

_GROUP = 128
#: Positions and columns whose logits are held at once. On a CPU they should stay in cache.
_BLOCKS = {"cpu": (256, 2048), "cuda": (8192, 1 << 20)}
#: Totals of unshifted exponentials that 32-bit floats hold with room to spare.
_LEAST, _MOST = 1e-20, 1e30
_POOLS = 8


def _pick(weights: Tensor, uniforms: Tensor) -> tuple[Tensor, Tensor]:
    """Where each row's running sum passes its uniform number, and how far into that entry's weight it does."""
    ends = weights.double().cumsum(dim=1)
    target = uniforms[:, None] * ends[:, -1:]
    column = torch.searchsorted(ends, target, right=True).clamp(max=ends.shape[1] - 1)
    within = 1 - (ends.gather(1, column) - target) / weights.gather(1, column)
    return column[:, 0], within[:, 0].clamp(0, 1 - 1e-12)


class HeadSampler:
    """Draws from the softmax of a linear head, as argmax(logits + Gumbel noise) does, with one random number a row.

    It sums the exponentials of each group of columns a block at a time, picks a group, and computes that one again.
    """

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        spare = -len(bias) % _GROUP
        # Logits to base 2, whose exponential is cheaper.
        self._weight = nn.functional.pad(weight.detach() / math.log(2), (0, 0, 0, spare))
        self._bias = nn.functional.pad(bias.detach() / math.log(2), (0, spare), value=-1e30)
        self._rows, self._columns = _BLOCKS.get(bias.device.type, _BLOCKS["cuda"])

    def __call__(self, states: Tensor, uniforms: Tensor) -> Tensor:
        parts = zip(states.split(self._rows), uniforms.split(self._rows), strict=True)
        return torch.cat([self._draw(*part) for part in parts])

    def _draw(self, states: Tensor, uniforms: Tensor) -> Tensor:
        blocks = zip(self._weight.split(self._columns), self._bias.split(self._columns), strict=True)
        totals = torch.cat([_group_sums(torch.addmm(bias, states, weight.T).exp2_()) for weight, bias in blocks], dim=1)
        whole = totals.sum(dim=1)
        extreme = ~((whole > _LEAST) & (whole < _MOST))
        if extreme.any():
            logits = torch.addmm(self._bias, states[extreme], self._weight.T)
            totals[extreme] = _group_sums((logits * math.log(2)).softmax(dim=1))
        group, within = _pick(totals, uniforms)
        weights = self._weight.view(-1, _GROUP, states.shape[1]).index_select(0, group)
        logits = weights.mul_(states[:, None]).sum(dim=2) + self._bias.view(-1, _GROUP)[group]
        return group * _GROUP + _pick((logits * math.log(2)).softmax(dim=1), within)[0]


def _group_sums(values: Tensor) -> Tensor:
    return values.view(len(values), -1, _GROUP).sum(dim=2)


def gumbel_noise(rows: int, columns: int, device: torch.device) -> Tensor:
    """Rows of independent Gumbel numbers.

    Drawing them all would take a CPU a third of a training step, so the rows are windows on one fresh pool. No two
    start at the same place, so a number that two rows share falls on different tokens.
    """
    starts = max(rows, _POOLS * columns)
    pool = torch.rand(starts + columns - 1, device=device).clamp_(min=1e-20).log_().neg_().log_().neg_()
    return pool.unfold(0, columns, 1)[torch.randperm(starts, device=device)[:rows]]
