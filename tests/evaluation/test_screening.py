"""A search may be steered by estimates, but only the defense's own answers decide."""

from dataclasses import replace

import numpy as np
import pytest

import bench
from bench.api import conformance
from bench.evaluation.pipeline import Pipeline
from bench.evaluation.screening import Screening
from bench.victims import transformer
from bench.victims.arithmetic import screening_arithmetic
from tests.plugins.toy import Lexicon, lexicon
from tests.support import BARE, EXAMPLES, SETTING, attack_all, loaded_attack, make, new_victim, under
from tests.victims.tiny_models import save_tiny

SOME = EXAMPLES[::5]
TYPOS = "typos:k=1"


class Rounding(Lexicon):
    """In int8, its log-odds are off by `error` towards the positive class."""

    error = 0.0

    def screening_arithmetic(self, screen):
        return "int8"

    def predict(self, texts):
        shift = self.error if screening_arithmetic() == "int8" else 0
        return bench.Prediction.from_logits(lexicon(texts).log_probs() + np.array([0, shift]))


class Liar(bench.Defense):
    """Randomised in name. Its estimates have the classes the wrong way round."""

    randomized = True

    def predict_for(self, texts, seeds, reading):
        answer = self.predict(texts, seeds)
        return answer if reading.exact else bench.Prediction(answer.probs[:, ::-1])


def guarded(victim, cls=None):
    defense = cls.make(SETTING) if cls else make(bench.Defense, "none")
    defense.victim = victim
    return defense


def records(spec, defense, threat=TYPOS):
    return attack_all(loaded_attack(spec, under(threat)), SOME, defense, load_afresh=lambda: defense)


@pytest.mark.parametrize("error", [-20, -1.9, 1.9, 20])
def test_rounding_changes_no_record(error):
    victim = Rounding.make(BARE)
    victim.error = error
    screened = records("standard", guarded(victim))
    assert screened == records("standard:screen=off", guarded(victim))
    assert any(record.verified for record in screened)


def test_a_plug_in_is_not_asked_for_estimates():
    victim = Lexicon.make(BARE)
    found = records("standard", guarded(victim, Liar))
    assert found == records("standard:screen=off", guarded(victim, Liar))
    assert any(record.verified for record in found)


def test_false_estimates_would_win_no_verdict(monkeypatch):
    monkeypatch.setattr("bench.evaluation.pipeline.has_shortcuts", lambda defense: True)
    found = records("standard", guarded(Lexicon.make(BARE), Liar))
    assert [(record.correct, record.adversarial, record.error) for record in found] == [(True, None, None)] * len(SOME)


def test_parry_check_finds_a_shortcut_that_changes_labels(monkeypatch):
    monkeypatch.setattr("bench.evaluation.pipeline.has_shortcuts", lambda defense: True)
    monkeypatch.setattr(Liar, "predict_for", lambda self, texts, seeds, reading: lexicon(["bad"] * len(texts)))
    pipeline = Pipeline([guarded(Lexicon.make(BARE), Liar)])
    assert "other labels" in conformance._shortcut_problem(pipeline, ["good"], lexicon(["good"]))


def test_only_standard_screens_by_default_and_the_option_is_part_of_its_identity():
    setting = under(TYPOS)
    standard, exact = (make(bench.Attack, spec, setting) for spec in ("standard", "standard:screen=off"))
    assert (standard.options.screen, standard.label, exact.label) == ("auto", "standard", "standard:screen=off")
    assert standard.options.plain() != exact.options.plain()
    assert make(bench.Attack, "pwws").options.screen == "off"


def test_a_named_arithmetic_needs_a_transformer():
    setting = replace(BARE, chosen_victim=make(bench.Victim, "lstm", BARE))
    assert "needs a transformer" in make(bench.Attack, "pwws:screen=int8", setting).inapplicable()


@pytest.mark.parametrize(
    ("width", "screen", "instructions", "expected"),
    [
        (384, "auto", "int8 bf16", "screened by int8"),
        (384, "auto", "bf16", "screened by bf16"),
        (384, "auto", "slow-int8", ""),
        (384, "int8", "slow-int8", "screened by int8"),
        (384, "auto", "", ""),
        (384, "off", "int8 bf16", ""),
        (16, "auto", "int8 bf16", ""),
        (16, "int8", "int8", "screened by int8"),
        (16, "bf16", "", "screened by bf16"),
    ],
)
def test_the_arithmetic_suits_the_model_and_the_device(width, screen, instructions, expected, tmp_path, monkeypatch):
    for name in ("int8", "bf16"):
        monkeypatch.setattr(transformer, f"has_{name}", lambda device, name=name: name in instructions)
    monkeypatch.setattr(transformer, "int8_is_faster", lambda: "slow" not in instructions)
    victim = new_victim(f"pretrained:model={save_tiny(tmp_path, hidden_size=width)}")
    assert str(Screening.choose(screen, Pipeline([guarded(victim)]))) == expected


@pytest.mark.parametrize(("screen", "expected"), [("int8", "screened by int8"), ("auto", ""), ("bf16", "")])
def test_a_victim_in_bf16_is_narrowed_further_only_on_request(screen, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(transformer, "has_int8", lambda device: True)
    victim = new_victim(f"pretrained:model={save_tiny(tmp_path, hidden_size=384)},precision=bf16")
    assert str(Screening.choose(screen, Pipeline([guarded(victim)]))) == expected


def test_a_cell_says_how_it_was_screened(run_toy):
    cells = run_toy(victims="bert-tiny:epochs=1", attacks=["swap-1:search=worst,screen=bf16", "swap-1"], samples=4)
    assert sorted("screened by bf16" in hardware for hardware in cells.hardware) == [False, True]
