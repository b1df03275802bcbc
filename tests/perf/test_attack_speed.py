"""Whole attack loops against OpenAttack and TextAttack, with every query cache cold and every model loaded."""

import json
import subprocess
from functools import partial
from typing import NamedTuple

import pytest

import bench
from attacks.bridges.open_attack import prepared_openattack
from tests.perf.conftest import fine_tuned
from tests.perf.loops import attack_loop, classified_rightly
from tests.plain import Wrapper
from tests.support import ROOT

DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
#: A brief training, since only the time matters.
ROBERTA = "bert:model=FacebookAI/roberta-base,epochs=1,train_rows=320,batch_size=8,group_by_length=true"


class Work(NamedTuple):
    attack: str
    #: A finished classifier, or a victim to fine-tune.
    model: str
    count: int
    rounds: int = 1


WORK = {
    "pwws-tiny": Work("pwws", "bert-tiny", 200, rounds=3),
    "pwws-distilbert": Work("pwws", DISTILBERT, 12),
    "pwws-roberta": Work("pwws", ROBERTA, 6),
    "textfooler-tiny": Work("textfooler", "bert-tiny", 100),
    "bert-attack-tiny": Work("bert-attack", "bert-tiny", 50),
}


@pytest.fixture(scope="module")
def case(request, data):
    """The work, its model's folder, a text to warm up on, and the examples that the model gets right."""
    work = WORK[request.param]
    trained = work.model == DISTILBERT
    folder = bench.HubModel(work.model).folder() if trained else fine_tuned(request, data, work.model)
    return request.param, work, folder, *classified_rightly(folder, data, work.count)


@pytest.mark.parametrize("case", WORK, indirect=True)
def test_parrybench(case, timed):
    name, work, folder, warm_up, examples = case
    prepare = partial(attack_loop, f"{work.attack}:compat=openattack", folder, warm_up)
    assert timed(name, "parrybench", lambda run: run(examples), prepare, work.rounds, profile=True) > len(examples)


@pytest.mark.parametrize("case", ["pwws-distilbert"], indirect=True)
def test_screened(case, timed):
    name, work, folder, warm_up, examples = case
    prepare = partial(attack_loop, f"{work.attack}:compat=openattack,screen=auto", folder, warm_up)
    assert timed(name, "screened", lambda run: run(examples), prepare, work.rounds, profile=True) > len(examples)


@pytest.mark.parametrize("case", WORK, indirect=True)
def test_openattack(case, timed):
    pytest.importorskip("OpenAttack")
    name, work, folder, warm_up, examples = case
    library, plain = prepared_openattack("cpu"), Wrapper(folder)
    answers = {"get_prob": lambda _, texts: plain(texts), "get_pred": lambda _, texts: plain(texts).argmax(axis=1)}
    victim, attackers = type("Model", (library.Classifier,), answers)(), library.attackers
    if work.attack == "bert-attack":
        attacker = attackers.BERTAttacker(mlm_path=str(bench.HubModel(bench.BERT_BASE).folder()), device="cpu")
        attacker.tokenizer_mlm.encode_plus = attacker.tokenizer_mlm.__call__
    else:
        attacker = (attackers.PWWSAttacker if work.attack == "pwws" else attackers.TextFoolerAttacker)(
            token_unk="[UNK]"
        )

    def run(chosen):
        plain.asked = 0
        for example in chosen:
            attacker.attack(victim, example.text, library.attack_assist.goal.ClassifierGoal(example.label, False))
        return plain.asked

    run(warm_up)
    assert timed(name, "openattack", run, lambda: examples, work.rounds) > len(examples)


@pytest.mark.parametrize("case", ["pwws-tiny"], indirect=True)
def test_textattack(case, timed):
    name, work, folder, warm_up, examples = case
    python = ROOT / ".venv-textattack" / "bin" / "python"
    if not python.exists():
        pytest.skip("needs TextAttack's environment, which `make perf` installs")
    # From inside `tests`, because one of TextAttack's dependencies installs a package of that name.
    command = [python, "-m", "perf.textattack_peer", folder]
    with subprocess.Popen(
        command, cwd=ROOT / "tests", stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:

        def run(chosen):
            print(json.dumps(chosen), file=peer.stdin, flush=True)
            return int(peer.stdout.readline())

        run(warm_up)
        assert timed(name, "textattack", run, lambda: examples, work.rounds) > len(examples)
