"""What only a real GPU can show. `make gpu-check` runs them."""

import numpy as np
import pytest
import torch

import bench
from bench.core.hashing import file_digest
from bench.victims.arithmetic import screening_in
from tests.gpu import DEVICE, needs_gpu, small_defenses
from tests.support import SENTENCES, new_victim

pytestmark = needs_gpu
VICTIMS = ["bert-tiny:epochs=2", "lstm:epochs=2", "wordcnn:epochs=2"]
SMALL_RMLM = f"rmlm:defender={bench.BERT_TINY},defender_epochs=1,head=limited,synonyms=embedding,width=2"
TEXTS = [text for text, _ in SENTENCES]
FEW = {"samples": 2, "clean_samples": 2}


def assert_done_on_the_device(cells):
    assert list(cells.reason[cells.status == "failed"]) == []
    name = torch.cuda.get_device_name(0) if DEVICE == "cuda" else "CPU"
    assert all(name in hardware for hardware in cells.hardware.dropna())


@pytest.mark.parametrize("victim", ["bert-tiny:epochs=1", "bert-tiny:epochs=1,precision=bf16,micro_batch=8"])
@pytest.mark.parametrize("third", range(3))
def test_every_defense_trains_reloads_and_is_attacked(run_toy, victim, third):
    cells = run_toy(**FEW, victims=victim, defenses=small_defenses()[third::3], device=DEVICE)
    assert_done_on_the_device(cells)


@pytest.mark.parametrize("victim", VICTIMS)
def test_the_helpers_and_a_screened_cascade_run(run_toy, victim):
    helped = ["textfooler:precision=bf16", f"bert-attack:model={bench.BERT_TINY},precision=bf16"]
    matrix = FEW | {"victims": victim, "defenses": ["none", SMALL_RMLM], "device": DEVICE}
    assert_done_on_the_device(run_toy(**matrix, attacks=helped))
    assert_done_on_the_device(run_toy(**matrix, threats="typos:k=1", attacks="standard"))


def test_several_workers_share_a_gpu(run_toy):
    assert_done_on_the_device(run_toy(victims=VICTIMS[0], defenses=["none", "freelb"], device=DEVICE, workers=2))


def test_one_padded_block_answers_as_the_network_does_and_bf16_nearly():
    victim = new_victim("bert-tiny")
    victim.network.to(DEVICE)
    rows = victim.encode(TEXTS)
    expected = victim.logits(rows)
    with victim.frozen():
        np.testing.assert_allclose(victim.logits(rows), expected, atol=1e-4)
        with screening_in("bf16"):
            assert 1e-5 < np.abs(victim.logits(rows) - expected).max() < 0.1


@pytest.mark.parametrize("victim", VICTIMS)
def test_weights_from_a_gpu_score_alike_on_a_cpu(run_toy, victim, tmp_path):
    run_toy(victims=victim, device=DEVICE)
    there, here = (bench.load(out=tmp_path / "runs", device=device).predict(TEXTS) for device in (DEVICE, "cpu"))
    np.testing.assert_allclose(there.probs, here.probs, atol=2e-6)


@pytest.mark.parametrize("victim", VICTIMS)
def test_training_twice_gives_the_same_weights(run_toy, victim, tmp_path):
    weights = []
    for out in (tmp_path / "first", tmp_path / "second"):
        run_toy(**FEW, victims=victim, defenses=["none", SMALL_RMLM], device=DEVICE, out=out)
        weights.append({path.relative_to(out): file_digest(path) for path in out.rglob("*.safetensors")})
    assert len(weights[0]) > 1
    assert weights[0] == weights[1]
