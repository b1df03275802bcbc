"""Components that wait at a known point while the file HOLD exists, so that a test can strike there."""

import os
import time
from pathlib import Path

import bench


def hold():
    """Leave this process's id beside the file, and wait until it is gone."""
    path = Path(os.environ.get("HOLD", "absent"))
    if path.exists():
        path.with_name(f"held-{os.getpid()}").touch()
    while path.exists():
        time.sleep(0.05)


class Interrupted(bench.Classification):
    def after_step(self, step, steps, loss):
        if "HOLD" in os.environ:
            with Path(os.environ["HOLD"]).with_name("steps").open("a") as file:
                print(step, file=file)
        if step == 6:
            hold()


class HeldTraining(bench.Stage):
    def run(self, context):
        victim = context.new_victim()
        bench.fit(context, Interrupted(victim), bench.Recipe(epochs=3, batch_size=15, learning_rate=3e-3))
        return {"victim": victim}


@bench.register("held-training")
class HeldTrainingDefense(bench.Defense):
    """Waits in the middle of its second epoch."""

    def stages(self):
        return {"victim": HeldTraining()}


@bench.register("held-walk")
class HeldWalk(bench.Attack):
    """One example at a time. It waits at the last, which is about a zebra."""

    concurrency = 1

    def search(self, target):
        if "zebra" in target.text.string:
            hold()
        for word in target.text.words:
            yield bench.Proposal([word.becomes("thing")])
