"""Defenses that end or spoil their process, and one that draws from the global generators."""

import multiprocessing
import os
import random
import sys
import time
from pathlib import Path

import bench

SPOILED = []


@bench.register("forks")
class Forks(bench.Defense):
    """Dies while a child holds its pipes. The child would outlast any test."""

    def predict(self, texts, seeds):
        child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(3600,))
        child.start()
        Path(os.environ["CHILD"]).write_text(str(child.pid))
        os._exit(3)


@bench.register("exits")
class Exits(bench.Defense):
    def predict(self, texts, seeds):
        sys.exit("no API key")


@bench.register("spoils")
class Spoils(bench.Defense):
    """Fails in training, which goes first, and leaves its process unfit as a leak or a CUDA fault would."""

    def train(self, context):
        SPOILED.append(True)
        raise MemoryError


@bench.register("needs-room")
class NeedsRoom(bench.Defense):
    def predict(self, texts, seeds):
        if SPOILED:
            raise MemoryError
        return self.victim.predict(texts)


@bench.register("meddles")
class Meddles(bench.Defense):
    def load(self, context):
        random.random()
        os.environ["MEDDLED"] = "1"


@bench.register("counts-threads")
class CountsThreads(bench.Attack):
    """Asks until it has been lent a thread, and then proposes a text that tells how many it has."""

    def search(self, target):
        import torch

        for number in range(2000):
            if torch.get_num_threads() > 1:
                break
            time.sleep(0.02)
            yield bench.Probe([f"text {number}"])
        yield bench.Proposal(f"{('good', 'bad')[target.label]} {torch.get_num_threads()}")
