"""Ensembles, their combiners and certificates."""

from dataclasses import replace

import numpy as np
import pytest

import bench
from bench import Certificate
from bench.core.defense import has_shortcuts
from bench.core.early_stopping import estimate_by_few_draws, vote_until_settled
from tests.support import SETTING, make

TEXTS = ["a good and great movie", "", "bad but good"]


class DropsWords(bench.EnsembleDefense):
    draws = 9
    combiner = "probability"

    def perturb(self, text, count, rng):
        return [" ".join(word for word in text.split() if rng.random() < 0.5) for _ in range(count)]


def loaded(cls, setting=SETTING):
    defense = cls.make(setting)
    defense.victim = setting.victim
    return defense


def combined(first_class, combiner):
    probs = np.array([[share, 1 - share] for share in first_class])
    return bench.combine_draws(np.log(probs)[None], combiner).probs[0]


@pytest.mark.parametrize(
    ("combiner", "first_class", "expected"),
    [
        ("vote", [0.6, 0.7, 0.01], 2 / 3),
        ("vote", [0.6, 0.2], 0.5),
        ("vote-or-mean", [0.6, 0.7, 0.01], 2 / 3),
        ("vote-or-mean", [0.6, 0.2], 0.4),
        ("winner", [0.6, 0.7, 0.01], 1),
        ("winner", [0.6, 0.2], 0),
        ("probability", [0.6, 0.7, 0.02], 0.44),
        ("mean-logit", [0.9, 0.5], 0.75),
        ("confidence", [0.2685, 0.3716, 0.491, 0.8707, 0.4254], 0.738),
    ],
)
def test_combiners(combiner, first_class, expected):
    np.testing.assert_allclose(combined(first_class, combiner), [expected, 1 - expected], atol=1e-3)


def test_unit_logits_give_a_loud_draw_no_more_say():
    np.testing.assert_allclose(bench.combine_draws([[[100, 0], [0, 1]]], "unit-logit").probs, [[0.5, 0.5]])


def test_a_mistyped_combiner_gets_a_suggestion():
    with pytest.raises(bench.InputError, match="Did you mean 'vote'"):
        bench.combine_draws([[[0, 1]]], "votes")


def test_a_seed_fixes_the_answer_in_any_batch(monkeypatch):
    defense = loaded(DropsWords)
    together = defense.predict(TEXTS, [1, 2, 3]).probs
    assert not np.allclose(defense.predict(TEXTS, [4, 5, 6]).probs, together)
    monkeypatch.setattr("bench.core.ensemble.DRAWS_PER_BATCH", 1)
    np.testing.assert_array_equal(defense.predict(TEXTS[::-1], [3, 2, 1]).probs[::-1], together)
    by_hand = defense.victim.predict(defense.perturb(TEXTS[0], 9, np.random.default_rng(1))).probs.mean(axis=0)
    np.testing.assert_allclose(together[0], by_hand)
    assert (defense.randomized, defense.passes, len(defense.predict([], []))) == (True, 9, 0)


def test_only_the_second_text_of_a_pair_is_perturbed():
    defense = loaded(DropsWords, replace(SETTING, pairs=True))
    firsts, seconds = zip(*map(bench.split_pair, defense.copies([bench.join_pair("a b", "c d")], [0], 40)), strict=True)
    assert (set(firsts), set(seconds)) == ({"a b"}, {"", "c", "d", "c d"})


def test_a_certificate_stops_before_the_majority_could_be_lost():
    def shift(edited):
        return edited / 8

    assert Certificate.from_votes(0.5, 9, shift) == Certificate()
    assert Certificate.from_votes(0.875, 9, shift) == Certificate(2)
    assert Certificate.from_votes(0.875, 2, shift) == Certificate(2, complete=True)


def test_certificates_are_summed_up_and_their_reasons_logged(caplog):
    certificates = [Certificate(), Certificate(0, reason="too coarse"), Certificate(2), Certificate(1, complete=True)]
    measures = bench.certified_measures(certificates)
    assert [measures[f"certified_accuracy_{radius}"] for radius in range(6)] == [75, 50, 50, 25, 25, 25]
    assert (measures["certified_radius"], measures["certified_accuracy"]) == (0.5, 25)
    assert "1 of 4 texts stop short: too coarse" in caplog.text


@pytest.mark.parametrize(("rate", "draws_votes"), [(0.3, False), (0.9, True)])
def test_ranmask_draws_no_votes_where_no_radius_can_be_positive(rate, draws_votes):
    defense = make(bench.Defense, f"ranmask:rate={rate},certify=300,maskings=5")
    defense.victim = SETTING.victim
    counts = []
    draw_logits = defense.draw_logits
    defense.draw_logits = lambda texts, seeds, count: counts.append(count) or draw_logits(texts, seeds, count)

    certificate = defense.certify("good " * 20, 1, 0)

    assert (300 in counts) == draws_votes
    assert certificate.radius == (5 if draws_votes else 0)
    assert bool(certificate.reason) == bool(defense.stand_ins()) != draws_votes
    assert defense.certify("good " * 20, 0, 0) == Certificate()


def counted_draws(logits):
    """A `Draw` from a table of logits, and how many draws it has given each text."""
    counts = np.zeros(len(logits), dtype=int)

    def draw(indices, start, stop):
        counts[list(indices)] += stop - start
        return logits[list(indices), start:stop]

    return draw, counts


@pytest.mark.parametrize("combiner", ["vote", "vote-or-mean", "winner"])
@pytest.mark.parametrize(("draws", "classes"), [(1, 2), (2, 2), (11, 2), (16, 3), (100, 2), (100, 4)])
def test_a_vote_that_stops_early_has_the_whole_votes_labels(combiner, draws, classes):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(400, draws, classes)) + rng.normal(size=(400, 1, classes)) * rng.choice(
        [0, 3], (400, 1, 1)
    )
    draw, counts = counted_draws(logits)
    answer = vote_until_settled(draw, 400, draws, combiner)
    assert answer.labels.tolist() == bench.combine_draws(logits, combiner).labels.tolist()
    assert (counts.min(), counts.max()) == (draws // 2 + 1, draws)


def test_an_estimate_spends_draws_where_the_vote_is_close():
    unanimous, tied = np.tile([1, 0], (100, 1)), np.tile([[1, 0], [0, 1]], (50, 1))
    draw, counts = counted_draws(np.stack([unanimous, tied]).astype(float))
    estimate, unclear = estimate_by_few_draws(draw, 2, 100, "vote")
    assert (estimate.probs[0].tolist(), unclear, counts.tolist()) == ([1, 0], [1], [5, 40])


def test_a_subclass_with_its_own_predict_is_given_no_shortcut():
    class Inverted(DropsWords):
        def predict(self, texts, seeds):
            return bench.Prediction(super().predict(texts, seeds).probs[:, ::-1])

    assert (has_shortcuts(loaded(DropsWords)), has_shortcuts(loaded(Inverted))) == (True, False)
