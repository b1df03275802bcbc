"""The loops that several benchmarks time."""

from dataclasses import replace

import numpy as np

import bench
from bench.evaluation.engine import run_attack
from bench.evaluation.pipeline import Pipeline
from bench.resources import wordnet
from bench.training.loop import _optimizer
from bench.training.precision import computing_in
from tests.perf.conftest import SETTING
from tests.plain import Wrapper
from tests.support import ToyContext, make


def classified_rightly(folder, data, count, device="cpu"):
    """One example to warm up on, and those of `count` others that the model gets right."""
    pool = bench.spread(data.test, 0)[: count + 20]
    labels = Wrapper(folder, device=device)([example.text for example in pool]).argmax(axis=1)
    right = [example for example, label in zip(pool, labels, strict=True) if label == example.label]
    return right[-1:], [example for example in right if example in pool[:count]]


def count_queries(attack, pipeline, examples):
    records = list(run_attack(attack, pipeline, examples, 0))
    assert [record.error for record in records if record.error] == []
    return sum(record.total_queries for record in records)


def attack_loop(spec, folder, warm_up, device="cpu", max_length=SETTING.max_length):
    """A function that attacks examples and counts the queries, with everything loaded and the query caches cold."""
    setting = replace(SETTING, max_length=max_length)
    context = ToyContext(setting)
    context.device = device
    defense, attack = make(bench.Defense, "none"), make(bench.Attack, spec)
    defense.victim = make(bench.Victim, f"pretrained:model={folder}", setting)
    defense.victim.create(context)
    attack.load(context)
    classifier = bench.Classifier(Pipeline([defense]))  # the victim stays frozen while this lives

    def run(examples):
        return count_queries(attack, classifier._pipeline, examples)

    run(warm_up)
    wordnet._lemmas.cache_clear()
    return run


def train_on(batches, objective, backward, precision="fp32", device="cpu"):
    """A function that makes an optimiser step on each batch."""
    objective.module.to(device).train()
    optimizer, rng = _optimizer(objective, bench.Recipe(), device), np.random.default_rng(0)

    def steps(_):
        for batch in batches:
            objective.module.zero_grad()
            with computing_in(precision, device):
                backward(batch, rng)
            optimizer.step()
        next(objective.module.parameters()).sum().item()  # waits for a GPU
        return len(batches)

    return steps
