"""What needs a GPU, or a processor with bf16. `make gpu-check` runs these, and its rehearsal does so on bert-tiny."""

from functools import partial

import numpy as np
import pytest

import bench
from bench.evaluation.pipeline import Pipeline
from bench.execution.device import prepare
from bench.training.loop import epoch_batches
from bench.victims.arithmetic import has_bf16
from defenses.rmlm.corruption import Corruptor
from defenses.rmlm.defender import Defender
from defenses.rmlm.inference import Passes
from defenses.rmlm.objectives import Joint
from tests.gpu import DEVICE, IS_REHEARSAL, needs_gpu
from tests.perf.conftest import SETTING, fine_tuned
from tests.perf.loops import attack_loop, classified_rightly, count_queries, train_on
from tests.plain import Wrapper
from tests.support import Spy, loaded_attack, new_victim

VICTIM, MODEL = ("bert-tiny", bench.BERT_TINY) if IS_REHEARSAL else ("bert", bench.BERT_BASE)
ATTACKED = 20 if IS_REHEARSAL else 300
#: RMLM's steps, and its batches of 32 queries.
BATCHES = 32 if DEVICE == "cuda" else 1 if IS_REHEARSAL else 4
PRECISIONS = pytest.mark.parametrize("precision", ["bf16", "fp32"])
needs_bf16 = pytest.mark.skipif(not (has_bf16(DEVICE) or IS_REHEARSAL), reason="needs a device with bf16")


@pytest.fixture(scope="module", autouse=True)
def as_in_a_job():
    prepare("cuda:0" if DEVICE == "cuda" else "cpu")


@pytest.fixture(scope="module")
def case(request, data):
    folder = fine_tuned(request, data, f"{VICTIM}:epochs=1", DEVICE)
    return folder, *classified_rightly(folder, data, ATTACKED, DEVICE)


@needs_gpu
@pytest.mark.parametrize(("side", "attack"), [("parrybench", "pwws"), ("screened", "pwws:screen=auto")])
def test_pwws(side, attack, case, timed):
    folder, warm_up, examples = case
    prepare = partial(attack_loop, attack, folder, warm_up, DEVICE)
    assert timed("pwws-gpu", side, lambda run: run(examples), prepare, rounds=1, profile=True) > len(examples)


@needs_gpu
def test_pwws_one_example_at_a_time(case, timed):
    folder, warm_up, examples = case
    plain, attack = Wrapper(folder, device=DEVICE), loaded_attack("pwws")
    attack.concurrency = 1
    run = partial(count_queries, attack, Pipeline([Spy.of(lambda texts: bench.Prediction(plain(texts)))]))
    run(warm_up)
    assert timed("pwws-gpu", "one at a time", run, lambda: examples, rounds=1) > len(examples)


def rmlm(precision):
    victim, defender = new_victim(f"{VICTIM}:precision={precision}", SETTING), Defender(MODEL).to(DEVICE).eval()
    victim.network.to(DEVICE)
    return victim, defender, Corruptor(0.15, "mlm", None, defender.lm.tokenizer)


@needs_bf16
@PRECISIONS
def test_rmlm_joint_step(precision, data, timed):
    victim, defender, corruptor = rmlm(precision)
    objective = Joint(victim, defender, corruptor, 1e-5, precision)
    batches = epoch_batches(data.train, bench.Recipe(batch_size=32), np.random.default_rng(0))[:BATCHES]
    steps = train_on(batches, objective, objective.backward, precision, DEVICE)
    assert timed("rmlm-base-joint-step", precision, steps) == BATCHES


@needs_bf16
@PRECISIONS
def test_rmlm_queries(precision, data, timed):
    victim, defender, corruptor = rmlm(precision)
    texts = [example.text for example in bench.sample(data.test, 32 * BATCHES, 0)]
    passes = Passes(victim, corruptor, defender.sampler(precision))

    def answer(_):
        with victim.frozen():
            return len(passes.probs(texts, range(len(texts)), 2))

    assert timed("rmlm-base-queries", precision, answer) == len(texts)
