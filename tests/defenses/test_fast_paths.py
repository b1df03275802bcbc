"""The fast paths against the plain formulas of `tests/plain.py`."""

import numpy as np
import pytest
import torch
from scipy import stats

import bench
from bench.victims import linear
from defenses.rmlm import defender as defender_module
from defenses.rmlm.corruption import Corruptor
from defenses.rmlm.inference import Passes, detect, needs_second_pass
from defenses.rmlm.objectives import Joint
from defenses.rmlm.sampling import HeadSampler, gumbel_noise
from tests import plain
from tests.support import EXAMPLES, Spy, attack_all, make, new_victim

TEXTS = [example.text for example in EXAMPLES[::7]]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """bert-tiny with a random head that is centred, so that small edits change its labels."""
    folder, model = tmp_path_factory.mktemp("tiny"), bench.HubModel(bench.BERT_TINY)
    torch.manual_seed(0)
    classifier, tokenizer = model.load("AutoModelForSequenceClassification"), model.tokenizer()
    with torch.no_grad():
        classifier.classifier.weight *= 20
        classifier.classifier.bias -= classifier(**tokenizer(TEXTS, padding=True, return_tensors="pt")).logits.mean(0)
    classifier.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.mark.parametrize("name", ["pwws", "textfooler", "swap-2:search=worst"])
def test_an_attack_ends_alike_with_and_without_batching_caching_and_packing(name, folder, monkeypatch):
    monkeypatch.setattr(linear, "_LARGE_PRODUCT", 1e7)
    none, wrapper = make(bench.Defense, "none"), plain.Wrapper(folder)
    none.victim = new_victim(f"pretrained:model={folder}")
    examples = [
        bench.Example(n, text, label)
        for n, (text, label) in enumerate(zip(TEXTS, wrapper(TEXTS).argmax(1).tolist(), strict=True))
    ]
    with none.victim.frozen():
        fast = attack_all(name, examples, none)
    slow = Spy.of(lambda texts, seeds: bench.Prediction(wrapper(texts)), randomized=True)
    assert fast == attack_all(name, examples, slow)
    assert any(record.outcome == "success" for record in fast)


def test_ranmask_votes_as_masked_strings_through_transformers_do(folder):
    defense = make(bench.Defense, "ranmask")
    defense.victim = new_victim(f"pretrained:model={folder}")
    with defense.victim.frozen():
        votes = defense.predict(TEXTS[:4], range(4)).probs
    np.testing.assert_allclose(votes, plain.ranmask_votes(plain.Wrapper(folder), TEXTS[:4], range(4)), atol=0.011)


@pytest.mark.parametrize("spec", ["bert-tiny:max_length=12", "bert-tiny:clean=false"])
def test_ranmask_masks_token_ids_as_it_would_mask_the_words(spec):
    defense = make(bench.Defense, "ranmask")
    defense.victim = new_victim(spec)
    texts = ["It ISN'T unbelievably good , (really) ... <br /> [UNK] 電影", "", "...", "word " * 100, *TEXTS[:2]]
    seeds = range(len(texts))
    assert defense.draw_rows(texts, seeds, 7) == defense.victim.encode(defense.copies(texts, seeds, 7))


@pytest.mark.parametrize("shift", [0, 300, -300])
def test_the_blocked_head_inverts_the_distribution_function_at_any_scale(shift):
    torch.manual_seed(0)
    weight, bias, states = torch.randn(2500, 8), torch.randn(2500), torch.randn(1000, 8)
    uniforms = torch.cat([torch.rand(998, dtype=torch.float64), torch.tensor([0, 1 - 2**-53], dtype=torch.float64)])
    expected = torch.searchsorted((states @ weight.T + bias).double().softmax(1).cumsum(1), uniforms[:, None])[:, 0]
    drawn = HeadSampler(weight, bias + shift)(states, uniforms)
    assert ((drawn == expected).float().mean() > 0.98, int(drawn.max()) < 2500) == (True, True)


def test_the_heads_estimate_is_nearly_always_its_draw_and_skips_most_positions(monkeypatch):
    torch.manual_seed(0)
    weight, likely = torch.randn(2500, 64), torch.randint(2500, (2000,))
    states, uniforms = 0.22 * weight[likely], torch.rand(2000, dtype=torch.float64)
    sampler, computed = HeadSampler(weight, torch.zeros(2500)), []
    drawn, draw = sampler(states, uniforms), sampler._draw
    monkeypatch.setattr(
        sampler, "_draw", lambda states, uniforms: computed.append(len(states)) or draw(states, uniforms)
    )
    assert (
        (sampler.estimate(states, uniforms, likely) == drawn).float().mean() > 0.99 > (drawn == likely).float().mean()
    )
    assert 0 < sum(computed) < 1000


def test_a_head_in_bf16_draws_nearly_the_same_groups():
    torch.manual_seed(0)
    weight, bias, states = torch.randn(2500, 8), torch.randn(2500), torch.randn(500, 8)
    uniforms = torch.rand(500, dtype=torch.float64)
    wide, narrow = (HeadSampler(weight, bias, dtype)(states, uniforms) for dtype in (torch.float32, torch.bfloat16))
    assert 0.5 < (wide == narrow).float().mean() < 1
    assert (wide - narrow).abs().float().mean() < 25


def test_after_a_confident_first_pass_the_second_changes_only_the_rejection():
    probs = np.random.default_rng(0).dirichlet([0.4] * 3, size=(2000, 2))
    is_settled = ~needs_second_pass(probs[:, :1], 0.5)
    answer = detect(probs, 0.5)
    np.testing.assert_array_equal(answer.probs[is_settled], probs[is_settled, 0])
    assert answer.rejected[is_settled].any() and not answer.rejected[~is_settled].any()


def test_pooled_noise_is_gumbel_in_each_row_and_unrelated_between_rows():
    torch.manual_seed(0)
    noise = gumbel_noise(2000, 5000, torch.device("cpu")).numpy()
    assert min(stats.kstest(values, "gumbel_r").pvalue for values in (noise[0], noise[:, 7])) > 0.01
    assert np.abs(np.corrcoef(noise[:50]) - np.eye(50)).max() < 0.07


@pytest.fixture(scope="module")
def parts():
    defender = defender_module.Defender(bench.BERT_TINY)
    return new_victim("bert-tiny"), defender, Corruptor(0.3, "mlm", None, defender.lm.tokenizer)


def test_rmlm_draws_the_tokens_that_gumbel_noise_does(parts):
    victim, defender, corruptor = parts
    texts = ["a good movie ."] * 400
    tokens, _, fast = Passes(victim, corruptor, defender.sampler()).tokens(texts, range(400), 1)
    torch.manual_seed(0)
    slow = plain.rmlm_pass(*parts, texts, np.random.default_rng(0))[0].numpy().ravel()
    kept = [(drawn == tokens.ids).reshape(400, -1).mean(axis=0) for drawn in (fast, slow)]
    assert kept[0] == pytest.approx(kept[1], abs=0.1)
    assert stats.ks_2samp(fast, slow).pvalue > 0.01


@pytest.mark.parametrize("shared", [False, True])
def test_a_second_pass_on_its_own_is_the_second_of_two(parts, shared):
    victim, defender, corruptor = parts
    passes = Passes(victim, corruptor, defender.sampler(), shared)
    both = passes.probs(TEXTS[:3], range(3), 2)
    np.testing.assert_allclose(passes.probs(TEXTS[:3], range(3), 1, first=1), both[:, 1:], atol=1e-5)


def test_without_noise_a_joint_step_has_the_plain_gradient(parts, monkeypatch):
    victim, defender, _ = parts
    idle, batch, rng = Corruptor(0, "mlm", None, defender.lm.tokenizer), EXAMPLES[::13], np.random.default_rng(0)
    monkeypatch.setattr(defender_module, "gumbel_noise", lambda rows, columns, device: 0)
    monkeypatch.setattr(torch, "rand_like", lambda logits: torch.tensor(0.5))
    joint, gradients = Joint(victim, defender, idle, 1e-5), []
    for step in (joint.backward, lambda *given: plain.joint_loss(victim, defender, idle, *given).backward()):
        joint.module.zero_grad()
        step(batch, rng)
        gradients.append([p.grad for p in joint.module.parameters() if p.grad is not None])
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-3)
