import pytest
import torch

import bench
from bench.core.registry import registered
from bench.core.source import is_built_in

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize(
    "victim",
    ["bert-tiny:epochs=2", "bert-tiny:epochs=2,precision=bf16,micro_batch=8", "lstm:epochs=2", "wordcnn:epochs=2"],
)
def test_every_defense_trains_reloads_and_is_attacked_on_cuda(run_toy, victim):
    names = [name for name, cls in registered("defense").items() if is_built_in(cls)]
    small = f":defender={bench.BERT_TINY},defender_epochs=1"
    cells = run_toy(
        victims=victim,
        defenses=[name + small * name.startswith("rmlm") for name in names],
        attacks=["textfooler", f"bert-attack:model={bench.BERT_TINY}"],
        device="cuda",
        workers=1,
    )
    assert list(cells.reason[cells.status == "failed"]) == []
    assert set(cells.hardware.dropna()) == {torch.cuda.get_device_name(0)}
