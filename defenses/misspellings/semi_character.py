"""ScRNN's network and its loss. Importing this module imports torch."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

import bench
from bench import Example

from .encoder_decoder import both_ways, window_mask
from .shortlist import letter_counts
from .windows import Window, word_accuracy

_UNITS, _NEGATIVES, _AT_ONCE = 50, 512, 256
_SHORTEST = {"swap": 4, "drop": 5, "add": 3, "keyboard": 3}
_EDITS: dict[int, list[tuple[str, ...]]] = {
    length: [(name,) for name, least in _SHORTEST.items() if length >= least] or [()] for length in range(6)
}
UNKNOWN = ""


def features(words: Sequence[str]) -> NDArray[np.float32]:
    """Each word's first letter, the counts of its inner letters, and its last letter."""
    parts = [word[0] for word in words], [word[1:-1] for word in words], [word[1:][-1:] for word in words]
    return np.concatenate([letter_counts(part) for part in parts], axis=1, dtype=np.float32)


class SemiCharacterRnn(nn.Module):
    """One BiLSTM layer, and a class for each word. The last class is `UNKNOWN`."""

    def __init__(self, counts: Mapping[str, int]) -> None:
        super().__init__()
        self.words = [*counts, UNKNOWN]
        self.index = {word: number for number, word in enumerate(counts)}
        width = features(["a"]).shape[1]
        self.forwards, self.backwards = (nn.LSTM(width, _UNITS, batch_first=True) for _ in range(2))
        self.output = nn.Linear(2 * _UNITS, len(self.words))

    def states(self, found: Sequence[Sequence[str]]) -> Tensor:
        """Words × width, window after window."""
        mask = window_mask(found, self.output.weight.device)
        flat = torch.from_numpy(features([word for window in found for word in window])).to(mask.device)
        padded = flat.new_zeros(*mask.shape, flat.shape[1]).index_put((mask,), flat)
        return both_ways(self.forwards, self.backwards, padded, mask)[mask]

    @torch.no_grad()
    def correct(self, found: Sequence[Sequence[str]], wanted: Sequence[bool] | None = None) -> list[list[str]]:
        """Each word's likeliest class. The words that `wanted` leaves out are not looked at, and stay unknown."""
        states = self.states(found)
        numbers = np.full(len(states), len(self.words) - 1)
        places = np.arange(len(states)) if wanted is None else np.flatnonzero(wanted)
        for start in range(0, len(places), _AT_ONCE):
            part = places[start : start + _AT_ONCE]
            numbers[part] = self.output(states[part]).cpu().numpy().argmax(axis=1)
        answers = iter(numbers.tolist())
        return [[self.words[next(answers)] for _ in window] for window in found]


class Recognising(bench.Objective):
    """Name each word after one inner edit.

    The softmax runs over the batch's own words and some drawn at random, corrected for their chance of being there.
    With `rare`, a word that occurs n times is scored with probability `rare` / n.
    """

    def __init__(self, network: SemiCharacterRnn, found: Sequence[Window], rare: float | None) -> None:
        super().__init__(network)
        self._network = network
        counts = np.bincount(self._classes(found), minlength=len(network.words))
        self._scored = np.minimum(1, (rare or np.inf) / counts.clip(min=1))
        self._shares = counts * self._scored / (counts * self._scored).sum()
        with torch.no_grad():
            network.output.bias.copy_(torch.from_numpy(np.log(self._shares + 1e-9)))

    def _classes(self, found: Sequence[Window]) -> NDArray[np.int64]:
        index = self._network.index
        return np.array([index.get(word, len(index)) for window in found for word in window])

    def _pairs(self, batch: Sequence[Example], rng: np.random.Generator) -> tuple[list[Window], list[Window]]:
        meant = [tuple(example.text.split()) for example in batch]
        written = [
            tuple(
                bench.misspell(word, _EDITS[min(len(word), 5)], numbers)
                for word, numbers in zip(window, rng.random((len(window), 2)).tolist(), strict=True)
            )
            for window in meant
        ]
        return written, meant

    def loss(self, batch: Sequence[Example], rng: np.random.Generator) -> Tensor:
        written, meant = self._pairs(batch, rng)
        targets, size, output = self._classes(meant), len(self._shares), self._network.output
        scored = rng.random(len(targets)) < self._scored[targets]
        scored[0] = True
        targets = targets[scored]
        columns = np.union1d(targets, rng.integers(size, size=_NEGATIVES))
        chance = 1 - (1 - self._shares[columns]) ** len(targets) * (1 - 1 / size) ** _NEGATIVES
        device = output.weight.device
        picked, own = (torch.from_numpy(a).to(device) for a in (columns, np.searchsorted(columns, targets)))
        offsets = output.bias[picked] - torch.from_numpy(np.log(chance)).to(output.bias)
        states = self._network.states(written)[torch.from_numpy(scored).to(device)]
        return functional.cross_entropy(
            functional.linear(states, functional.embedding(picked, output.weight), offsets), own
        )

    def validate(self, examples: Sequence[Example], rng: np.random.Generator) -> float:
        written, meant = self._pairs(examples, rng)
        known = [tuple(word if word in self._network.index else UNKNOWN for word in window) for window in meant]
        return word_accuracy(self._network.correct, written, known)
