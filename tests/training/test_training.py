import numpy as np
import pytest
import torch

import bench
from bench import Recipe
from bench.training import loop as training
from tests.support import EXAMPLES, ToyContext, new_victim

RECIPE = Recipe(epochs=4, learning_rate=3e-3, batch_size=8)


@pytest.mark.parametrize("spec", ["bert-tiny", "lstm", "wordcnn"])
def test_every_victim_learns(spec):
    victim, context = new_victim(spec), ToyContext()
    recipe = Recipe(epochs=12, learning_rate=1e-3, batch_size=8)
    assert bench.fit(context, bench.Classification(victim), recipe) == max(context.curves["validation"].values()) > 90
    assert not victim.network.training


def test_glove_stays_frozen():
    victim = new_victim("wordcnn")
    before = victim.network.embedding.weight.clone()
    bench.fit(ToyContext(), bench.Classification(victim), RECIPE)
    assert torch.equal(victim.network.embedding.weight, before)


def test_the_best_epoch_is_kept():
    snapshots = []

    class Peaks(bench.Classification):
        def validate(self, examples, rng):
            snapshots.append(self.victim.network.head.weight.clone())
            return [1, 5, 5, 2][len(snapshots) - 1]

    victim = new_victim("wordcnn")
    bench.fit(ToyContext(), Peaks(victim), RECIPE)
    assert torch.equal(victim.network.head.weight, snapshots[1])


def test_an_interrupted_training_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)

    class Counting(bench.Classification):
        stop_at = None

        def after_step(self, step, steps, loss):
            self.notes["steps"] = [*self.notes.get("steps", []), step]
            self.ran = getattr(self, "ran", 0) + 1
            if step == self.stop_at:
                raise KeyboardInterrupt

        def validate(self, examples, rng):
            return len(self.notes["steps"])

    whole, broken, resumed = (Counting(new_victim("wordcnn")) for _ in range(3))
    bench.fit(ToyContext(), whole, RECIPE)
    broken.stop_at = 20
    with pytest.raises(KeyboardInterrupt):
        bench.fit(ToyContext(folder=tmp_path), broken, RECIPE)
    bench.fit(ToyContext(folder=tmp_path), resumed, RECIPE)
    assert (resumed.ran, resumed.notes) == (16, whole.notes)
    assert torch.equal(resumed.module.head.weight, whole.module.head.weight)


def test_warm_up_is_the_papers_but_shrinks_with_a_short_schedule():
    assert [training.rate_factor(Recipe(), step, 1090) for step in (0, 300, 600, 1089)] == pytest.approx(
        [0.01, 0.505, 1, 1]
    )
    assert Recipe().warmup_steps(200) == 20
    assert training.rate_factor(Recipe(warmup=0, schedule="cosine"), 50, 100) == pytest.approx(0.5)
    assert training.rate_factor(Recipe(warmup=0.1, schedule="linear"), 55, 100) == pytest.approx(0.5)


@pytest.mark.parametrize("grouped", [False, True])
def test_an_epoch_shows_each_example_once(grouped):
    batches = training.epoch_batches(EXAMPLES, Recipe(batch_size=7, group_by_length=grouped), np.random.default_rng(0))
    assert sorted(example for batch in batches for example in batch) == EXAMPLES
    assert len(batches) == 9


def test_a_diverged_training_fails():
    class Diverges(bench.Classification):
        def loss(self, batch, rng):
            return super().loss(batch, rng) * float("nan")

    with pytest.raises(FloatingPointError, match="learning_rate"):
        bench.fit(ToyContext(), Diverges(new_victim("wordcnn")), RECIPE)


def test_a_step_neither_tokenises_nor_reads_its_loss(monkeypatch):
    victim, calls = new_victim("bert-tiny"), []
    take_step, encode = training._Trainer._take_step, victim.encoder._encode

    def watched_step(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(victim.encoder, "_encode", lambda texts: calls.extend(texts) or encode(texts))
            for name in ("item", "__float__"):
                patch.setattr(torch.Tensor, name, lambda tensor: pytest.fail("a step waited for the device"))
            calls.append("step")
            return take_step(*arguments)

    monkeypatch.setattr(training._Trainer, "_take_step", watched_step)
    bench.fit(ToyContext(), bench.Classification(victim), Recipe(epochs=1, batch_size=20))
    assert calls == ["step"] * 3
