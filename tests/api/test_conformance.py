import re

import bench
from bench.core.registry import registered
from bench.core.source import is_built_in
from tests.support import ROOT, parry

FAULTY = """
import numpy as np
import bench

def tilted(prediction, amounts):
    return bench.Prediction.from_logits(np.log(prediction.probs) + np.outer(amounts, [0, 1]))

@bench.register("raw-logits")
class RawLogits(bench.Defense):
    def predict(self, texts, seeds):
        return bench.Prediction(np.log(self.victim.predict(texts).probs))

@bench.register("undeclared")
class Undeclared(bench.Defense):
    def predict(self, texts, seeds):
        return tilted(self.victim.predict(texts), [seed % 7 for seed in seeds])

@bench.register("unseeded")
class Unseeded(bench.Defense):
    randomized = True
    def predict(self, texts, seeds):
        return tilted(self.victim.predict(texts), np.random.rand(len(texts)))

@bench.register("steady")
class Steady(bench.Defense):
    randomized = True

@bench.register("batchy")
class Batchy(bench.Defense):
    def predict(self, texts, seeds):
        return tilted(self.victim.predict(texts), range(len(texts)))

@bench.register("forgetful")
class Forgetful(bench.Defense):
    tilt = 0
    def train(self, context):
        self.tilt = 1
    def predict(self, texts, seeds):
        return tilted(self.victim.predict(texts), [self.tilt] * len(texts))
"""


def test_each_planted_fault_is_caught_by_its_own_check(tmp_path, toy_data):
    (tmp_path / "faulty.py").write_text(FAULTY)
    done = parry("check", "--plugin", "faulty.py", "--dataset", toy_data, "--victim", "wordcnn:epochs=1", cwd=tmp_path)
    first = {}
    for name, check in re.findall(r"^FAIL ([\w-]+): ([\w ]+):", done.stdout, re.MULTILINE):
        first.setdefault(name, check)
    assert done.returncode == 1
    assert first == {
        "raw-logits": "shapes and probabilities",
        "undeclared": "declared randomness",
        "unseeded": "declared randomness",
        "steady": "declared randomness",
        "batchy": "batch independence",
        "forgetful": "save and reload",
    }


def test_every_built_in_defense_passes(toy_data):
    names = [name for name, cls in registered("defense").items() if is_built_in(cls)]
    options = {name: ":head=limited" for name in names if name.startswith("rmlm")}
    # The toy vectors are few and short, and every vote on the toy texts is unanimous.
    options["safer"] = ":removed_components=0,similarity=0.4,combiner=probability,draws=3"
    options |= {"ascc": ":steps=1", "dne": ":steps=1,draws=2", "maskpure": ":epochs=1,draws=2"}
    options |= {"advfooler": ":sigma=0.5", "rsmi": ":sigma=0.05", "diffusedef": ":epochs=1,copies=2,steps=2"}
    options["online-at"] = ":threat=typos"  # the default's table would be downloaded
    findings = bench.check(
        [name + options.get(name, "") for name in names] + ["spellcheck@ranmask"],
        dataset=str(toy_data),
        victim="bert-tiny:epochs=3,learning_rate=1e-3,batch_size=16",
    )
    assert [finding for finding in findings if finding.problem] == []
    with_shortcuts = {finding.defense.partition(":")[0] for finding in findings if finding.check == "shortcuts"}
    assert with_shortcuts >= {"ranmask", "rmlm", "spellcheck@ranmask"}
    assert len(findings) == 8 * (len(names) + 1) + len(with_shortcuts)


def test_the_tutorial_works_as_written(tmp_path, toy_data):
    name = "rare-words"
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.DOTALL)
    (tmp_path / "mine.py").write_text("\n\n".join(blocks))
    small = ["--plugin", "mine.py", "--dataset", toy_data, "--victim", "wordcnn:epochs=3"]
    checked = parry("check", *small, cwd=tmp_path)
    assert (checked.returncode, checked.stdout.count(f"ok   {name}")) == (0, 8), checked.stdout + checked.stderr
    attacks = ["--attack", "swap-1", "--attack", "erase", "--threat", "unbounded:max_edit_rate=0.5"]
    ran = parry("run", *small, "--defense", "none", "--defense", name, *attacks, cwd=tmp_path)
    assert ran.returncode == 0, ran.stderr
    cells = bench.results(tmp_path / "runs").set_index(["defense", "attack"])
    assert cells.asr[name, "erase"] > cells.asr[name, "swap-1"]
    assert cells.gradient_calls[name, "erase"] > 0
    answered = parry("predict", "--plugin", "mine.py", "--defense", name, "a qqq movie", "a zzz movie", cwd=tmp_path)
    first, second = (line.partition('"probs"')[2] for line in answered.stdout.splitlines())
    assert first == second != ""


def test_the_manuals_examples_of_defenses_and_an_attack_work(tmp_path, run_toy):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "extending.md").read_text(), re.DOTALL)
    (tmp_path / "from_the_manual.py").write_text("\n".join(blocks))
    names = {"victims": "wordcnn:batch_size=8", "defenses": "label-smoothing", "attacks": "delete-word"}
    (cell,) = run_toy(plugins=tmp_path / "from_the_manual.py", **names).itertuples()
    assert (cell.status, cell.ca > 80, cell.asr > 0) == ("done", True, True)
    names["defenses"] = "long-words:defense=label-smoothing"
    (wrapped,) = run_toy(plugins=tmp_path / "from_the_manual.py", **names).itertuples()
    assert (wrapped.status, wrapped.ca) == ("done", cell.ca)  # no test word has ten letters
