"""A victim that needs no training, and defenses that misbehave."""

import os
import signal
from pathlib import Path

import numpy as np

import bench

WEIGHTS = {"good": 2, "great": 3, "wonderful": 3, "funny": 1, "bad": -2, "awful": -3, "boring": -1}


def lexicon(texts):
    scores = [sum(WEIGHTS.get(word, 0) for word in text.lower().split()) - 0.25 for text in texts]
    return bench.Prediction.from_logits([[0, score] for score in scores])


@bench.register("lexicon")
class Lexicon(bench.Victim):
    def predict(self, texts):
        return lexicon(texts)


@bench.register("brittle")
class Brittle(bench.Defense):
    """Raises on one example, unless MENDED is set."""

    def predict(self, texts, seeds):
        if any("zebra" in text for text in texts) and not os.environ.get("MENDED"):
            raise ValueError("no zebras")
        return self.victim.predict(texts)


@bench.register("noisy")
class Noisy(bench.Defense):
    randomized = True

    class Options(bench.Options):
        scale: float = 1.0

    def predict(self, texts, seeds):
        noise = np.array([np.random.default_rng(seed).normal(size=2) for seed in seeds])
        return bench.Prediction.from_logits(np.log(self.victim.predict(texts).probs) + self.options.scale * noise)


@bench.register("mortal")
class Mortal(bench.Defense):
    """Kills its process on the 40th call if the file KILL_SWITCH exists."""

    calls = 0

    def predict(self, texts, seeds):
        self.calls += 1
        switch = Path(os.environ.get("KILL_SWITCH", "absent"))
        if self.calls == 40 and switch.exists():
            switch.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return self.victim.predict(texts)


@bench.register("untrainable")
class Untrainable(bench.Defense):
    def train(self, context):
        raise RuntimeError("diverged")


@bench.register("two-step")
class TwoStep(bench.Defense):
    """Its training fails halfway, unless MENDED is set."""

    def train(self, context):
        first = context.once("first", lambda: os.environ.get("MENDED", "before the failure"))
        return {"steps": [first, os.environ["MENDED"]]}

    def load(self, context):
        assert context.saved["train"]["steps"] == ["before the failure", "after it"]


@bench.register("slow-walk")
class SlowWalk(bench.Attack):
    """One example at a time, in several rounds."""

    concurrency = 1

    def search(self, target):
        for word in target.text.words:
            yield bench.Proposal([word.becomes("thing")])
