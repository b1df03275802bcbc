"""`make perf`. Each group times Parrybench and what it is held against, on the same examples, weights and cores."""

import json
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import bench
from bench.core.hashing import digest
from bench.datasets.loading import load_splits
from tests.perf.machine import describe_machine
from tests.perf.profile import sampled
from tests.support import BARE, ToyContext, make, new_victim

SETTING = replace(BARE, dataset="sst2", train_rows=6920, mean_words=19)
#: By group and side: the seconds, the units of work, and whatever else was noted.
_timings = {}


def pytest_addoption(parser):
    parser.addoption("--timings", type=Path, help="write the figures to this JSON file")


@pytest.fixture(scope="session", autouse=True)
def small_resources():
    """The real resources, as a run finds them."""


@pytest.fixture(scope="session")
def data():
    return load_splits(make(bench.DataSet, "sst2"), 0)


@pytest.fixture(scope="session")
def tiny(request, data):
    return fine_tuned(request, data, "bert-tiny")


def fine_tuned(request, data, spec, device="cpu"):
    """A folder with a victim's model fine-tuned on SST-2, which every library can load."""
    like = make(bench.Victim, spec, SETTING)
    folder, model = request.config.cache.mkdir(f"{like.name}-{digest([spec, device])[:8]}"), like.model
    if not (folder / "trained").exists():
        torch.manual_seed(0)
        model.tokenizer().save_pretrained(folder)
        model.load("AutoModelForSequenceClassification").save_pretrained(folder)
        victim, context = new_victim(f"pretrained:model={folder}", SETTING), ToyContext()
        context.validation, context.device = data.validation, device
        context.train = bench.sample(data.train, like.options.train_rows, 0)
        bench.fit(context, bench.Classification(victim), like.options.recipe())
        victim.network.model.save_pretrained(folder)
        (folder / "trained").touch()
    return folder


def note(group, side, **figures):
    _timings.setdefault(group, {}).setdefault(side, {}).update(figures)


@pytest.fixture
def timed(benchmark):
    """Times `work(prepare())`, where `work` gives how many units it did, and notes the median."""

    def run(group, side, work, prepare=lambda: None, rounds=3, profile=False):
        def round_of_work(prepared):
            with sampled() if profile else nullcontext() as parts:
                units = work(prepared)
            if profile:
                note(group, side, profile={part: round(seconds / parts.total(), 3) for part, seconds in parts.items()})
            return units

        benchmark.group, benchmark.name = group, side
        units = benchmark.pedantic(round_of_work, setup=lambda: ((prepare(),), {}), rounds=rounds)
        note(group, side, seconds=round(benchmark.stats.stats.median, 3), units=units, rounds=rounds)
        return units

    return run


def pytest_terminal_summary(terminalreporter, config):
    if not _timings:
        return
    machine = describe_machine()
    if path := config.getoption("timings"):
        path.write_text(json.dumps({"machine": machine, "timings": _timings}, indent=1) + "\n")
    for group, sides in _timings.items():
        terminalreporter.write_line(group)
        ours = sides.get("parrybench", next(iter(sides.values())))
        for side, figures in sides.items():
            seconds, rate = figures["seconds"], figures["units"] / figures["seconds"]
            ratio = seconds / ours["seconds"]
            terminalreporter.write_line(f"  {side:14} {seconds:8.2f} s {rate:9,.1f} a second {ratio:6.2f}×")
    terminalreporter.write_line(f"Machine: {machine}")
