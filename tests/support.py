"""Running parts of the harness without a results folder."""

import socket
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import psutil

import bench
from bench.api import runner
from bench.core.registry import lookup, registered
from bench.core.spec import parse_spec
from bench.evaluation.cell import Cell
from bench.evaluation.engine import run_attack
from bench.evaluation.pipeline import Pipeline
from bench.evaluation.ranking import rank
from bench.reporting import publishing
from bench.reporting.table import to_frame
from tests.plugins.toy import Lexicon, lexicon

# Tests import `defenses` and `attacks` by name. Loading the harness's private copies first lets those imports replace
# them in the registry, so that what a test patches is what runs.
registered("defense")

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared" / "data"
TOY = ROOT / "tests" / "plugins" / "toy.py"
FRAGILE = TOY.with_name("fragile.py")
BARE = bench.Setting("toy", ("negative", "positive"), 32, 64, 8)
SETTING = replace(BARE, chosen_victim=Lexicon.make(BARE))

SENTENCES = [
    (f"{start} {word} {noun} about {topic} .", label)
    for label, words in enumerate([("bad", "awful", "boring"), ("good", "great", "wonderful")])
    for word in words
    for start, noun in (("a", "movie"), ("this is a truly", "story"))
    for topic in ("family life", "small towns", "the war", "old friends", "music")
]
EXAMPLES = [bench.Example(number, text, label) for number, (text, label) in enumerate(SENTENCES)]


class ToyContext(bench.Context):
    train = EXAMPLES
    validation = EXAMPLES[::4]

    def __init__(self, setting=SETTING, folder=None, seed=0):
        self.setting, self.seed, self.device, self.saved = setting, seed, "cpu", {}
        self.folder, self.curves = folder, {}

    def log(self, step, **values):
        for name, value in values.items():
            self.curves.setdefault(name, {})[step] = value

    def scratch(self):
        return self.folder


def make(base, spec, setting=SETTING):
    parsed = parse_spec(spec)
    component = lookup(base, parsed.name).make(setting, parsed.options)
    component.check()
    return component


def new_victim(spec, setting=BARE):
    import torch

    torch.manual_seed(0)
    victim = make(bench.Victim, spec, setting)
    victim.create(ToyContext(setting))
    return victim


def under(threat, setting=SETTING):
    """The setting of an attack under a threat, which is a spec or an instance."""
    threat = make(bench.ThreatModel, threat, setting) if isinstance(threat, str) else threat
    threat.load(ToyContext(setting))
    return replace(setting, chosen_threat=threat)


def loaded_attack(spec, setting=SETTING):
    attack = make(bench.Attack, spec, setting)
    attack.load(ToyContext())
    return attack


class UnaskedVictim(bench.Victim):
    """The harness gives every defense a victim, even one that answers by itself."""

    name = "unasked"


class Spy(bench.Defense):
    """Answers with a function of texts (and of seeds, if it is randomised), and notes every call."""

    @classmethod
    def of(cls, answer=lexicon, randomized=False):
        spy = cls.make(SETTING)
        spy.answer, spy.randomized, spy.calls = answer, randomized, []
        spy.victim = UnaskedVictim.make(SETTING)
        return spy

    @property
    def seen(self):
        return [text for texts, _ in self.calls for text in texts]

    def predict(self, texts, seeds):
        self.calls.append((texts, seeds))
        return self.answer(texts, seeds) if self.randomized else self.answer(texts)


def scripted(search, setting=SETTING, **options):
    """An attack made of a generator function."""
    attack = type("Scripted", (bench.Attack,), {"name": "scripted", "search": staticmethod(search)})
    return attack.make(setting, options)


def attack_all(attack, examples, defense=None, seed=0, memory=None, baseline=None, load_afresh=None):
    """The records in order. `baseline` holds those of the undefended victim, and `load_afresh` gives a defense."""
    attack = loaded_attack(attack) if isinstance(attack, str) else attack
    records = run_attack(
        attack,
        Pipeline([defense or Spy.of()]),
        examples,
        seed,
        memory,
        baseline={record.id: record for record in baseline} if baseline else None,
        load_afresh=(lambda: Pipeline([load_afresh()])) if load_afresh else None,
    )
    return sorted(records, key=lambda record: record.id)


def attack_one(attack, text, label=1, defense=None):
    (record,) = attack_all(attack, [bench.Example(0, text, label)], defense)
    return record


def make_cell(defense, attack="pwws", survivors=(), **fields):
    """A finished cell of 100 examples, with any field of the flat format replaced."""
    names = {"dataset": "d", "victim": "v", "defense": defense, "attack": attack, "seed": 0, "sample_id": "s"}
    known = {"status": "done", "n": 100, "paa": len(survivors), "survivors": list(survivors)}
    return Cell.from_flat(names | known | fields)


def ranked_frame(cells):
    return to_frame(rank(cells))


def skip_views(patch):
    """Runs neither sync MLflow nor draw the page, which would take most of each test's time."""

    def publish(results):
        return publishing.Publication(publishing.RankedTable([results]), results.site_path, None)

    patch.setattr("bench.api.run.publish", publish)
    patch.setattr(publishing.PeriodicSync, "start_if_due", lambda self: None)


def keep_in_process(patch):
    patch.setattr(runner, "plugin_files", lambda jobs: None)


def parry(*arguments, cwd=None, stdin=None):
    command = [str(Path(sys.executable).with_name("parry")), *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, input=stdin, capture_output=True, text=True, timeout=600)


def wait_for(condition, seconds=180):
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return value


def held_process(folder):
    """The worker that `tests/plugins/fragile.py` is holding, once there is one."""
    (mark,) = wait_for(lambda: list(folder.glob("held-*")))
    mark.unlink()
    return psutil.Process(int(mark.name.partition("-")[2]))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
