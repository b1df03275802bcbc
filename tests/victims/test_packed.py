"""The packed path against transformers, for each architecture, arrangement of rows and arithmetic."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

import bench
from bench.victims import packed
from bench.victims.arithmetic import has_int8, screening_in
from bench.victims.packed_rows import PaddedRows
from tests.support import BARE, new_victim
from tests.victims.tiny_models import own_probs, save_tiny

KINDS = {"bert": {}, "distilbert": {}, "roberta": {}, "xlm-roberta": {}, "electra": {"embedding_size": 8}}
TEXTS = ["good", "a bad film", "not awful and so on", "a [PAD] story", "a good film"]
ROWS = [(2, 7, 3), (2, 6, 8, 9, 3), (2, 6, 0, 7, 9, 10, 3)]


@pytest.fixture(params=["runs of rows", "one padded block"])
def arrangement(request, monkeypatch):
    """The second is a GPU's."""
    if request.param == "one padded block":
        monkeypatch.setattr(packed, "packed_rows", PaddedRows)


def never_padded(monkeypatch):
    monkeypatch.setattr("bench.victims.neural.NeuralVictim._score_padded", lambda *_: pytest.fail("not packed"))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("pairs", [False, True])
def test_a_classifier_answers_as_transformers_does(kind, pairs, arrangement, tmp_path, monkeypatch):
    save_tiny(tmp_path, kind, **KINDS[kind])
    victim = new_victim(f"pretrained:model={tmp_path}", replace(BARE, pairs=pairs))
    texts = [bench.join_pair(*pair) for pair in zip(TEXTS, TEXTS[::-1], strict=True)] if pairs else TEXTS
    never_padded(monkeypatch)
    with victim.frozen():
        np.testing.assert_allclose(victim.predict(texts).probs, own_probs(tmp_path, texts, pairs), atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_a_victim_that_is_trained_here_answers_as_its_network_does(kind, arrangement, tmp_path):
    save_tiny(tmp_path, kind, "AutoModel", **KINDS[kind])
    victim = new_victim(f"bert:model={tmp_path}")
    expected = victim.logits(ROWS)
    with victim.frozen():
        np.testing.assert_allclose(victim.logits(ROWS), expected, atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_a_masked_lms_features_are_those_of_transformers(kind, arrangement, tmp_path):
    save_tiny(tmp_path, kind, "AutoModelForMaskedLM", **KINDS[kind])
    lm, model = bench.MaskedLM(str(tmp_path)), transformers.AutoModelForMaskedLM.from_pretrained(tmp_path)
    expected = torch.cat([model(torch.tensor([row])).logits[0] for row in ROWS])
    torch.testing.assert_close(lm.decoder(lm.frozen_features()(ROWS)), expected, atol=1e-4, rtol=1e-4)
    assert 0 < (lm.decoder(lm.frozen_features("bf16")(ROWS)) - expected).abs().mean() < 0.05


@pytest.mark.parametrize(("arithmetic", "precision"), [("bf16", "fp32"), ("int8", "fp32"), ("int8", "bf16")])
def test_narrow_answers_are_close_and_are_never_served_as_exact_ones(arithmetic, precision):
    if arithmetic == "int8" and not has_int8("cpu"):
        pytest.skip("needs an x86 processor and oneDNN")
    victim = new_victim(f"bert-tiny:precision={precision}")
    rows = victim.encode(TEXTS)
    with victim.frozen():
        expected = victim.logits(rows)
    with victim.frozen():
        with screening_in(arithmetic):
            narrow = victim.logits(rows)
        np.testing.assert_allclose(victim.logits(rows), expected, atol=1e-5)
    assert 1e-5 < np.abs(narrow - expected).max() < 0.1


def test_a_victim_in_bf16_has_a_head_in_fp32():
    victim = new_victim("bert-tiny:precision=bf16")
    with victim.frozen():
        logits = torch.from_numpy(victim.logits(victim.encode(TEXTS)))
    assert not torch.equal(logits, logits.bfloat16().float())
