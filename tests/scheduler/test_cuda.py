import numpy as np
import pytest
import torch

import bench
from bench.core.hashing import file_digest
from bench.core.registry import registered
from bench.core.source import is_built_in
from tests.support import SENTENCES

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
VICTIMS = ["bert-tiny:epochs=2", "lstm:epochs=2", "wordcnn:epochs=2"]
SMALL_RMLM = f":defender={bench.BERT_TINY},defender_epochs=1"


@pytest.mark.parametrize("victim", [*VICTIMS, "bert-tiny:epochs=2,precision=bf16,micro_batch=8"])
def test_every_defense_trains_reloads_and_is_attacked_on_cuda(run_toy, victim):
    names = [name for name, cls in registered("defense").items() if is_built_in(cls)]
    cells = run_toy(
        victims=victim,
        defenses=[name + SMALL_RMLM * name.startswith("rmlm") for name in names],
        attacks=["textfooler", f"bert-attack:model={bench.BERT_TINY}"],
        device="cuda",
        workers=1,
    )
    assert list(cells.reason[cells.status == "failed"]) == []
    assert set(cells.hardware.dropna()) == {torch.cuda.get_device_name(0)}


@pytest.mark.parametrize("victim", VICTIMS)
def test_weights_from_a_gpu_score_alike_on_a_cpu(run_toy, victim, tmp_path):
    run_toy(victims=victim, device="cuda")
    texts = [text for text, _ in SENTENCES]
    there, here = (bench.load(out=tmp_path / "runs", device=device).predict(texts) for device in ("cuda", "cpu"))
    np.testing.assert_allclose(there.probs, here.probs, atol=2e-6)


@pytest.mark.parametrize("victim", VICTIMS)
def test_training_twice_gives_the_same_weights(run_toy, victim, tmp_path):
    weights = []
    for out in (tmp_path / "first", tmp_path / "second"):
        run_toy(victims=victim, defenses=["none", "rmlm" + SMALL_RMLM], device="cuda", out=out)
        weights.append({path.relative_to(out): file_digest(path) for path in out.rglob("*.safetensors")})
    assert len(weights[0]) > 1
    assert weights[0] == weights[1]
