"""Random draws over a whole vocabulary. Importing this module imports torch."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn


class Block(NamedTuple):
    """How much is held at once."""

    #: The logits of so many positions and columns.
    positions: int
    columns: int
    #: Copies of the head's weights, in numbers. Each position takes a group's worth, which grows with the width.
    copied_weights: int


CPU_BLOCK = Block(positions=256, columns=2048, copied_weights=1 << 22)  # small enough to stay in cache; ours
GPU_BLOCK = Block(positions=2048, columns=1 << 15, copied_weights=1 << 26)  # 256 MiB of each; ours
GROUP_SIZE = 64  # columns whose probabilities are summed; ours
PADDING_LOGIT = -1e30  # for the columns that fill up the last group, which are never drawn

# The totals of unshifted exponentials that 32-bit floats hold with room to spare.
MIN_SAFE_TOTAL = 1e-20
MAX_SAFE_TOTAL = 1e30

# A uniform number stays off the ends of its range.
MIN_UNIFORM = 1e-20
MAX_UNIFORM = 1 - 1e-12

# For estimates. Ours, from SST-2's validation texts.
SAMPLED_COLUMN_STRIDE = 32  # every so-manyth column stands for the head
OTHERS_SAFETY_FACTOR = 2  # by which the weight of the other columns is overestimated

MIN_POOL_ROWS = 8  # the pool of Gumbel noise holds at least this many rows without overlap; ours
LN_2 = math.log(2)


def _inverse_cdf(weights: Tensor, uniforms: Tensor) -> tuple[Tensor, Tensor]:
    """Draw a column of each row in proportion to its weight.

    Returns:
        The columns, and how far into its column's weight each uniform number fell, which is uniform again.
    """
    cumulative = weights.double().cumsum(dim=1)
    targets = uniforms[:, None] * cumulative[:, -1:]
    columns = torch.searchsorted(cumulative, targets, right=True)
    columns = columns.clamp(max=cumulative.shape[1] - 1)
    distance_to_end = cumulative.gather(1, columns) - targets
    fractions = 1 - distance_to_end / weights.gather(1, columns)
    return columns[:, 0], fractions[:, 0].clamp(0, MAX_UNIFORM)


def _group_sums(values: Tensor) -> Tensor:
    return values.view(len(values), -1, GROUP_SIZE).sum(dim=2)


def _softmax_base_2(logits: Tensor) -> Tensor:
    return (logits * LN_2).softmax(dim=1)


class HeadSampler:
    """Draws from the softmax of a linear head, as argmax(logits + Gumbel noise) does, with one random number a row.

    It sums the exponentials of each group of columns a block at a time, picks a group, and computes that one again.
    With `dtype` bf16, the products that pick the group are in that type.
    """

    def __init__(self, weight: Tensor, bias: Tensor, dtype: torch.dtype = torch.float32) -> None:
        padding = -len(bias) % GROUP_SIZE
        # Logits to base 2, whose exponential is cheaper.
        self._weight = nn.functional.pad(weight.detach() / LN_2, (0, 0, 0, padding))
        self._bias = nn.functional.pad(bias.detach() / LN_2, (0, padding), value=PADDING_LOGIT)
        self._block = CPU_BLOCK if bias.device.type == "cpu" else GPU_BLOCK
        self._narrow_weight = self._weight.to(dtype)
        self._narrow_bias = self._bias.to(dtype)
        self._sampled_weight = self._weight[::SAMPLED_COLUMN_STRIDE].contiguous()
        self._sampled_bias = self._bias[::SAMPLED_COLUMN_STRIDE].contiguous()

    def __call__(self, states: Tensor, uniforms: Tensor) -> Tensor:
        """A column of the head for each row of `states` (positions × width) and its uniform number."""
        size = self._block.positions
        blocks = zip(states.split(size), uniforms.split(size), strict=True)
        return torch.cat([self._draw(block_states, block_uniforms) for block_states, block_uniforms in blocks])

    def estimate(self, states: Tensor, uniforms: Tensor, likely: Tensor) -> Tensor:
        """Nearly always the same draws, given each position's `likely` column, for a fraction of the work.

        A column of probability p is drawn by every uniform number between 1 − p and p. Where an estimate of p shows
        that, the rest of the head is not computed.
        """
        own_logits = (self._weight.index_select(0, likely) * states).sum(dim=1) + self._bias[likely]
        relative = torch.addmm(self._sampled_bias, states, self._sampled_weight.T).sub_(own_logits[:, None]).exp2_()
        sampled_others = relative.sum(dim=1) - (likely % SAMPLED_COLUMN_STRIDE == 0).float()
        others = OTHERS_SAFETY_FACTOR * SAMPLED_COLUMN_STRIDE * sampled_others
        is_kept = torch.minimum(uniforms, 1 - uniforms) > others / (1 + others)
        (unsure,) = (~is_kept).nonzero(as_tuple=True)
        if not len(unsure):
            return likely
        return likely.index_put((unsure,), self(states[unsure], uniforms[unsure]))

    def _draw(self, states: Tensor, uniforms: Tensor) -> Tensor:
        groups, fractions = _inverse_cdf(self._group_weights(states), uniforms)
        probs = _softmax_base_2(self._logits_within(groups, states))
        offsets, _ = _inverse_cdf(probs, fractions)
        return groups * GROUP_SIZE + offsets

    def _group_weights(self, states: Tensor) -> Tensor:
        """Positions × groups, in proportion to the groups' probabilities."""
        size = self._block.columns
        block_sums = []
        narrow_states = states.to(self._narrow_weight.dtype)
        for weight, bias in zip(self._narrow_weight.split(size), self._narrow_bias.split(size), strict=True):
            # The logits get no name, so that the next block can reuse their memory while it is in cache.
            block_sums.append(_group_sums(torch.addmm(bias, narrow_states, weight.T).float().exp2_()))
        sums = torch.cat(block_sums, dim=1)

        # Where the exponentials came near overflow or underflow, a true softmax is computed instead.
        totals = sums.sum(dim=1)
        is_safe = (totals > MIN_SAFE_TOTAL) & (totals < MAX_SAFE_TOTAL)
        if not is_safe.all():
            logits = torch.addmm(self._bias, states[~is_safe], self._weight.T)
            sums[~is_safe] = _group_sums(_softmax_base_2(logits))
        return sums

    def _logits_within(self, groups: Tensor, states: Tensor) -> Tensor:
        """Positions × `GROUP_SIZE`: the logits of each position's own group."""
        width = states.shape[1]
        group_weights = self._weight.view(-1, GROUP_SIZE, width)
        size = max(1, self._block.copied_weights // (GROUP_SIZE * width))
        products = []
        for part_groups, part_states in zip(groups.split(size), states.split(size), strict=True):
            products.append(torch.bmm(group_weights.index_select(0, part_groups), part_states[..., None])[..., 0])
        biases = self._bias.view(-1, GROUP_SIZE)[groups]
        return torch.cat(products) + biases


def gumbel_noise(rows: int, columns: int, device: torch.device, generator: torch.Generator | None = None) -> Tensor:
    """Rows of independent Gumbel numbers.

    Drawing them all would take a CPU a third of a training step, so the rows are windows on one fresh pool. No two
    start at the same place, so a number that two rows share falls on different tokens.
    """
    window_count = max(rows, MIN_POOL_ROWS * columns)
    uniforms = torch.rand(window_count + columns - 1, device=device, generator=generator).clamp_(min=MIN_UNIFORM)
    pool = uniforms.log_().neg_().log_().neg_()  # −ln(−ln U)
    windows = pool.unfold(0, columns, 1)
    starts = torch.randperm(window_count, device=device, generator=generator)[:rows]
    return windows[starts]
