"""Defenses against their plain formulas in `tests/plain.py`, and the two attentions against each other."""

import numpy as np
import pytest
import torch

import bench
from bench.training.loop import epoch_batches
from defenses.misspellings.encoder_decoder import Denoising, EncoderDecoder
from defenses.misspellings.windows import as_examples, commonest, training_windows
from defenses.rmlm.corruption import Corruptor
from defenses.rmlm.defender import Defender
from defenses.rmlm.inference import Passes
from defenses.rmlm.objectives import Joint
from tests import plain
from tests.perf.conftest import SETTING
from tests.perf.loops import train_on
from tests.support import make, new_victim

SIDES = pytest.mark.parametrize("side", ["parrybench", "plain"])


@SIDES
def test_ranmask(side, tiny, data, timed):
    texts = [example.text for example in bench.sample(data.test, 100, 0)]
    seeds, defense = range(len(texts)), make(bench.Defense, "ranmask")

    def fast(victim):
        defense.victim = victim
        with victim.frozen():
            return len(defense.predict(texts, seeds))

    if side == "plain":
        done = timed(
            "ranmask", side, lambda m: len(plain.ranmask_votes(m, texts, seeds)), lambda: plain.Wrapper(tiny, 100)
        )
    else:
        done = timed("ranmask", side, fast, lambda: new_victim(f"pretrained:model={tiny}", SETTING))
    assert done == len(texts)


@pytest.fixture
def parts():
    defender = Defender(bench.BERT_TINY)
    return new_victim("bert-tiny", SETTING), defender, Corruptor(0.15, "mlm", None, defender.lm.tokenizer)


@SIDES
def test_rmlm_inference(side, parts, data, timed):
    """The plain side gets batches of similar length, as an attack's are."""
    victim, defender, corruptor = parts
    texts = sorted((example.text for example in bench.sample(data.test, 256, 0)), key=len)

    def fast(_):
        with victim.frozen():
            return len(Passes(victim, corruptor, defender.sampler()).probs(texts, range(len(texts)), 2))

    def slow(_):
        batches = [texts[start : start + 32] for start in range(0, len(texts), 32)]
        return sum(len(plain.rmlm_pass(*parts, batch, np.random.default_rng(0))[1]) for batch in batches * 2) // 2

    assert timed("rmlm-inference", side, slow if side == "plain" else fast) == len(texts)


@SIDES
def test_rmlm_joint_step(side, parts, data, timed):
    objective = Joint(*parts, head_rate=1e-5)
    batches = epoch_batches(data.train, parts[0].options, np.random.default_rng(0))[:8]
    backward = objective.backward if side == "parrybench" else lambda *a: plain.joint_loss(*parts, *a).backward()
    assert timed("rmlm-joint-step", side, train_on(batches, objective, backward)) == len(batches)


@pytest.mark.parametrize("attention", ["luong", "bahdanau"])
@pytest.mark.parametrize("work", ["training", "inference"])
def test_corrector(work, attention, data, timed):
    """On full windows whose shortlists are known, so that only the networks differ."""
    every = training_windows(example.text for example in data.train)
    found = [window for window in every if len(window) == 20][:1024]
    torch.manual_seed(0)
    network = EncoderDecoder(commonest(every, 10_000), attention, 64, shortlist=True)
    objective = Denoising(network, [()])

    def correct(_):
        return sum(len(network.correct(found[start : start + 256])) for start in range(0, len(found), 256))

    correct(None)
    steps = train_on(
        [as_examples(found[start : start + 64]) for start in range(0, 1024, 64)], objective, objective.backward
    )
    assert timed(f"corrector-{work}", attention, steps if work == "training" else correct) > 0
