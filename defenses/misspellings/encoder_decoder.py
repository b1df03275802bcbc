"""The corrector's network and its loss. Importing this module imports torch."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from rapidfuzz.distance import DamerauLevenshtein
from torch import Tensor, nn
from torch.nn import functional

import bench
from bench import Example

from .shortlist import EMPTY, FARTHEST, KINDS, Shortlists, kind_costs
from .windows import Window, word_accuracy

_CHARACTERS, _CHARACTER_WIDTH, _SHORTEST, _NOISE_RATE = 128, 64, 4, 0.3


def both_ways(forward: nn.LSTM, backward: nn.LSTM, inputs: Tensor, mask: Tensor) -> Tensor:
    """A BiLSTM over padded rows. Reversing each row within its length is much faster on a CPU than packing."""
    steps = torch.arange(mask.shape[1], device=mask.device)
    mirror = torch.where(mask, mask.sum(dim=1, keepdim=True) - 1 - steps, steps)
    rows = torch.arange(len(mask), device=mask.device)[:, None]
    return torch.cat([forward(inputs)[0], backward(inputs[rows, mirror])[0][rows, mirror]], dim=2)


def window_mask(found: Sequence[Sequence[str]], device: torch.device) -> Tensor:
    lengths = np.array([len(window) for window in found])
    return torch.from_numpy(np.arange(lengths.max()) < lengths[:, None]).to(device)


class _Encoded(NamedTuple):
    """Windows × words × …, padded."""

    states: Tensor
    keys: Tensor
    mask: Tensor
    readings: Tensor
    kinds: Tensor


class EncoderDecoder(nn.Module):
    """Characters in, words out, one decoder step for each word. The class after the vocabulary's means "copy"."""

    def __init__(self, counts: Mapping[str, int], attention: str, width: int, shortlist: bool) -> None:
        super().__init__()
        self.words, self.additive = list(counts), attention == "bahdanau"
        self.index = {word: number for number, word in enumerate(self.words)}
        self._shortlists = Shortlists(self.words) if shortlist else None
        wide, classes = 2 * width, len(counts) + 1
        self.characters = nn.Embedding(_CHARACTERS, _CHARACTER_WIDTH)
        self.speller = nn.LSTM(_CHARACTER_WIDTH, width, batch_first=True)
        self.encoder = nn.ModuleList(nn.LSTM(width, width, batch_first=True) for _ in range(2))
        self.previous = nn.Embedding(classes, width // 2)
        self.decoder = nn.LSTMCell(wide * (1 + self.additive) + width // 2, wide)
        if self.additive:
            self.query, self.key = nn.Linear(wide, wide), nn.Linear(wide, wide, bias=False)
            self.energy = nn.Linear(wide, 1, bias=False)
        self.combine = nn.Linear(3 * wide, wide)
        self.output, self.kinds = nn.Linear(wide, classes), nn.Linear(wide, KINDS)
        with torch.no_grad():  # it starts as a spell checker would: near words first, and common ones
            frequencies = torch.tensor([*counts.values(), 1.0]).log()
            self.output.bias.copy_(frequencies - frequencies[:-1].min())
            self.kinds.bias.copy_(torch.from_numpy(-4.0 * kind_costs()))

    @property
    def device(self) -> torch.device:
        return self.output.weight.device

    def _spelled(self, words: Sequence[str]) -> Tensor:
        """The character LSTM's last state for each word. Equal words are read once."""
        distinct, states = sorted(dict.fromkeys(words), key=len), []
        for batch in bench.length_batches(distinct, self.device.type):
            mask = window_mask([distinct[index] for index in batch], self.device)
            letters = np.frombuffer("".join(distinct[index] for index in batch).encode("utf-32-le"), dtype=np.uint32)
            codes = torch.from_numpy((letters % _CHARACTERS).astype(np.int64)).to(self.device)
            read = self.speller(self.characters(codes.new_zeros(mask.shape).index_put((mask,), codes)))[0]
            states.append(read[torch.arange(len(batch), device=self.device), mask.sum(dim=1) - 1])
        places = {word: place for place, word in enumerate(distinct)}
        return functional.embedding(torch.tensor([places[w] for w in words], device=self.device), torch.cat(states))

    def _encode(self, found: Sequence[Sequence[str]]) -> _Encoded:
        words, mask = [word for window in found for word in window], window_mask(found, self.device)
        # Padding repeats some word, which the mask hides.
        places = (mask.flatten().cumsum(dim=0) - 1).view(mask.shape)
        states = both_ways(self.encoder[0], self.encoder[1], functional.embedding(places, self._spelled(words)), mask)  # type: ignore[arg-type]
        lists = self._shortlists(words) if self._shortlists else np.zeros((len(words), 2, 0))
        readings, kinds = torch.from_numpy(lists).to(self.device).long()[places].unbind(dim=2)
        return _Encoded(states, self.key(states) if self.additive else states, mask, readings, kinds)

    def _context(self, state: Tensor, encoded: _Encoded) -> Tensor:
        if self.additive:
            scores = self.energy((self.query(state)[:, None] + encoded.keys).tanh())[..., 0]
        else:
            scores = (encoded.keys * state[:, None]).sum(dim=2)
        weights = scores.masked_fill(~encoded.mask, -torch.inf).softmax(dim=1)
        return torch.sum(weights[..., None] * encoded.states, dim=1)

    def _step(
        self, own: Tensor, previous: Tensor, carried: tuple[Tensor, Tensor], encoded: _Encoded
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """Bahdanau attends from the state before the step, and feeds the result in. Luong attends after it."""
        if self.additive:
            context = self._context(carried[0], encoded)
            carried = self.decoder(torch.cat([own, previous, context], dim=1), carried)
        else:
            carried = self.decoder(torch.cat([own, previous], dim=1), carried)
            context = self._context(carried[0], encoded)
        return torch.cat([context, carried[0], own], dim=1), carried

    def _scores(self, features: Tensor, readings: Tensor, kinds: Tensor) -> Tensor:
        """Logits of each word's readings, or of the whole vocabulary where there are no shortlists."""
        hidden = self.combine(features).tanh()
        if not self._shortlists:
            return self.output(hidden)  # type: ignore[no-any-return]
        listed = readings.clamp(min=0)
        scores = (functional.embedding(listed, self.output.weight) * hidden[:, None]).sum(dim=2)
        scores = scores + self.output.bias[listed] + self.kinds(hidden).gather(1, kinds.clamp(min=0))
        return scores.masked_fill(readings == EMPTY, -torch.inf)  # type: ignore[no-any-return]

    def _start(self, encoded: _Encoded) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        zeros = torch.zeros_like(encoded.states[:, 0])
        return torch.full((len(zeros),), len(self.words), device=self.device), (zeros, zeros)

    def _forced(self, before: Tensor, carried: tuple[Tensor, Tensor], encoded: _Encoded) -> Tensor:
        """`_step` at every word, given the words before. Luong's decoder need not wait for its attention."""
        if self.additive:
            features = []
            for own, previous in zip(encoded.states.unbind(dim=1), before.unbind(dim=1), strict=True):
                found, carried = self._step(own, previous, carried, encoded)
                features.append(found)
            return torch.stack(features, dim=1)
        inputs, start = torch.cat([encoded.states, before], dim=2), [state[None] for state in carried]
        states = torch.lstm(inputs, start, list(self.decoder.parameters()), True, 1, 0.0, True, False, True)[0]
        scores = (states @ encoded.keys.transpose(1, 2)).masked_fill(~encoded.mask[:, None], -torch.inf)
        return torch.cat([scores.softmax(dim=2) @ encoded.states, states, encoded.states], dim=2)

    def loss(self, written: Sequence[Sequence[str]], meant: Sequence[Sequence[str]]) -> Tensor:
        """Cross-entropy under teacher forcing."""
        encoded, copy = self._encode(written), len(self.words)
        mask = encoded.mask
        targets = torch.tensor([self.index.get(word, copy) for window in meant for word in window], device=self.device)
        first, carried = self._start(encoded)
        padded = torch.full(mask.shape, copy, device=self.device).index_put((mask,), targets)
        before = self.previous(torch.cat([first[:, None], padded[:, :-1]], dim=1))
        readings = encoded.readings[mask]
        if self._shortlists:  # a word that is not listed matches nowhere, which gives the first reading: copy
            targets = (readings == targets[:, None]).byte().argmax(dim=1)
        scores = self._scores(self._forced(before, carried, encoded)[mask], readings, encoded.kinds[mask])
        return functional.cross_entropy(scores, targets)

    @torch.no_grad()
    def correct(self, found: Sequence[Sequence[str]]) -> list[list[str]]:
        """Greedy decoding."""
        encoded = self._encode(found)
        chosen, carried = self._start(encoded)
        steps = []
        for step, own in enumerate(encoded.states.unbind(dim=1)):
            features, carried = self._step(own, self.previous(chosen), carried, encoded)
            readings = encoded.readings[:, step]
            chosen = self._scores(features, readings, encoded.kinds[:, step]).argmax(dim=1)
            if self._shortlists:
                chosen = readings.gather(1, chosen[:, None])[:, 0]
            steps.append(chosen)
        rows = zip(found, torch.stack(steps, dim=1).tolist(), strict=True)
        return [[self._word(word, number) for word, number in zip(window, row, strict=False)] for window, row in rows]

    def _word(self, written: str, number: int) -> str:
        if number == len(self.words):
            return written
        near = self._shortlists or DamerauLevenshtein.distance(written, self.words[number]) <= FARTHEST
        return self.words[number] if near else written


class Denoising(bench.Objective):
    """Restore windows in which three in ten of the longer words are misspelt. Validated by word accuracy."""

    def __init__(self, network: EncoderDecoder, noise: Sequence[Sequence[str]]) -> None:
        super().__init__(network)
        self._network, self._noise = network, noise

    def _pairs(self, batch: Sequence[Example], rng: np.random.Generator) -> tuple[list[Window], list[Window]]:
        meant = [tuple(example.text.split()) for example in batch]
        written = [
            tuple(
                bench.misspell(word, self._noise, rest) if first < _NOISE_RATE and len(word) >= _SHORTEST else word
                for word, (first, *rest) in zip(window, rng.random((len(window), 4)).tolist(), strict=True)
            )
            for window in meant
        ]
        return written, meant

    def loss(self, batch: Sequence[Example], rng: np.random.Generator) -> Tensor:
        return self._network.loss(*self._pairs(batch, rng))

    def validate(self, examples: Sequence[Example], rng: np.random.Generator) -> float:
        written, meant = self._pairs(examples, rng)
        return word_accuracy(self._network.correct, written, meant)
