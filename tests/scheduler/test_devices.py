"""Without a GPU, a make-believe one finds the tensors that are left on the wrong device."""

from types import SimpleNamespace

import pytest
import torch
from torch.overrides import TorchFunctionMode

import bench
from bench.core.process_state import restoring_process_state
from bench.execution.device import prepare
from bench.planning.matrix_file import make_matrix
from bench.planning.planner import plan_matrix
from bench.scheduler import hardware
from bench.victims.batching import within_memory
from tests.fake_gpu import FakeGpu
from tests.gpu import small_defenses
from tests.support import new_victim
from tests.victims.tiny_models import save_tiny


@pytest.fixture
def fake_gpu(monkeypatch):
    monkeypatch.setattr(hardware, "_gpus", lambda device: ["cuda:0"])
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "fake")
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":16:8")
    with FakeGpu():
        yield
    torch.use_deterministic_algorithms(False)


def test_two_processors_are_different_hardware(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"cpu_name": "AMD EPYC 7B13"}, raising=False)
    assert " CPU (AMD EPYC 7B13), " in prepare("cpu")
    monkeypatch.delattr(torch.cpu, "get_capabilities")
    assert " CPU (unnamed), " in prepare("cpu")


def test_the_fake_refuses_what_cuda_would(fake_gpu):
    layer, here = torch.nn.Linear(2, 2).to("cuda:0"), torch.ones(2)
    there = layer(here.to(layer.weight.device)).detach()
    assert (there.device.type, there[torch.tensor([0])].cpu().numpy().shape) == ("cuda", (1,))
    for mistake in (lambda: layer(here), lambda: there + here, there.numpy, lambda: here[there > 0]):
        with pytest.raises((RuntimeError, TypeError), match="GPU"):
            mistake()


def test_every_defense_victim_and_helper_keeps_to_its_device(run_toy, fake_gpu, tmp_path):
    defenses = small_defenses()
    shared = {"samples": 2, "clean_samples": 2, "device": "cuda"}
    helped = ["textfooler", f"bert-attack:model={bench.BERT_TINY}"]
    run_toy(**shared, victims="bert-tiny:epochs=1", defenses=defenses)
    run_toy(**shared, victims=["lstm:epochs=3", "wordcnn:epochs=3"], attacks=helped)
    cells = bench.results(tmp_path / "runs")
    assert list(cells.reason.dropna()) == []
    assert (set(cells.hardware), len(cells)) == ({"fake"}, len(defenses) + 4)


@pytest.mark.parametrize(("precision", "shown"), [("ieee", "fake"), ("tf32", "fake, TF32")])
def test_cudnn_computes_as_matrix_products_do_and_tf32_is_recorded(fake_gpu, monkeypatch, precision, shown):
    monkeypatch.setattr(torch.backends.cuda, "matmul", SimpleNamespace(fp32_precision=precision))
    assert prepare("cuda:0") == shown
    assert (torch.backends.cudnn.allow_tf32, torch.backends.cudnn.deterministic) == (precision == "tf32", True)


def test_workers_share_out_the_gpus_or_the_cores(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 16)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert hardware.choose_hardware("cpu", None) == hardware.Hardware(("cpu",) * 4, 4)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(hardware, "_gpu_fault", lambda gpu: None)
    assert hardware.choose_hardware("auto", None) == hardware.Hardware(("cuda:0", "cuda:1"), 8)
    assert hardware.choose_hardware("cuda", 4) == hardware.Hardware(("cuda:0", "cuda:1") * 2, 4)


@pytest.mark.parametrize(("cores", "workers"), [(16, 8), (4, 4), (1, 2)])
def test_small_models_share_a_gpu_as_far_as_there_are_cores(cores, workers, monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: cores)
    monkeypatch.setattr(hardware, "_gpus", lambda device: ["cuda:0", "cuda:1"])
    assert hardware.choose_hardware("auto", None, per_gpu=4).devices == ("cuda:0", "cuda:1") * (workers // 2)


@pytest.mark.parametrize(
    ("victim", "attack", "workers"),
    [("bert-tiny", "swap-1", 4), ("lstm", "textfooler", 4), ("bert", "swap-1", 1), ("lstm", "bert-attack", 1)],
)
def test_one_large_model_gives_each_worker_its_own_gpu(victim, attack, workers, toy_data):
    matrix = make_matrix(toy_data.parent / "toy.yaml", {"victims": victim, "attacks": attack})
    assert hardware.workers_per_gpu(list(plan_matrix(matrix).jobs.values())) == workers


def test_no_kernel_is_fetched_from_the_hub():
    assert not getattr(bench.HubModel(bench.BERT_TINY).load("AutoModel"), "use_kernels", False)


def test_a_job_is_repeatable_and_a_loaded_defense_computes_as_it_did(run_toy, fake_gpu, tmp_path):
    def settings():
        backends = torch.backends
        return (
            backends.cudnn.allow_tf32,
            backends.cuda.cudnn_sdp_enabled(),
            torch.are_deterministic_algorithms_enabled(),
        )

    with restoring_process_state():
        prepare("cuda:0")
        assert settings() == (False, False, True)
    run_toy(device="cuda", samples=1)
    torch.backends.cudnn.allow_tf32 = True
    torch.backends.cuda.enable_cudnn_sdp(True)
    bench.load(out=tmp_path / "runs", device="cuda")
    assert settings() == (False, False, False)


def test_cards_that_cannot_compute_are_passed_over_with_the_cause(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(hardware, "_working_gpus", set())
    failing = "raise RuntimeError('The driver is too old.\\nSee the manual.')"
    monkeypatch.setattr(hardware, "_PROBE", failing)
    assert hardware.choose_hardware("auto", 1).devices == ("cpu",)
    assert "cuda:1 (The driver is too old). Going on with the CPU." in caplog.text

    monkeypatch.setattr(hardware, "_PROBE", f"import sys\nif sys.argv[1] == 'cuda:0': {failing}")
    assert hardware.choose_hardware("cuda", None).devices == ("cuda:1",)
    with pytest.raises(bench.InputError, match=r"cuda:0 \(The driver is too old\)\. Use --device cpu"):
        hardware.choose_hardware("cuda:0", None)


def test_the_probe_passes_on_a_device_that_works(monkeypatch):
    monkeypatch.setattr("sys.argv", ["-c", "cpu"])
    names = {}
    exec(hardware._PROBE, names)
    assert names["x"].device.type == "cpu"


@pytest.mark.parametrize(
    "error",
    [
        torch.AcceleratorError("CUDA error: out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
    ],
)
def test_any_lack_of_memory_empties_the_cache_and_halves_the_batch(error, monkeypatch):
    emptied = []
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: emptied.append(True))

    def compute(batch):
        if len(batch) > 2:
            raise error
        return batch

    assert (within_memory(compute, "abcd"), emptied) == (["ab", "cd"], [True])
    error = torch.AcceleratorError("CUDA error: device-side assert triggered")
    with pytest.raises(torch.AcceleratorError):
        within_memory(compute, "abcd")


class AutocastLog(TorchFunctionMode):
    """Notes, for each linear or recurrent layer, whether CUDA would compute it in 16 bits."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function in (torch.nn.functional.linear, torch.lstm):
            self.calls.append(torch.is_autocast_enabled("cuda") or args[0].dtype == torch.bfloat16)
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("kind", ["lstm", "wordcnn", "bert", "pretrained-bert", "pretrained-roberta"])
def test_under_bf16_a_gpu_keeps_logits_and_the_lstm_in_32_bits(kind, tmp_path, request):
    name, _, architecture = kind.partition("-")
    is_transformer = "bert" in kind
    model = f":model={save_tiny(tmp_path, architecture or name)}" if is_transformer else ""
    victim = new_victim(name + model)
    request.getfixturevalue("fake_gpu")
    victim.network.to("cuda:0")
    with victim.frozen(), AutocastLog() as log:
        usual_type = torch.get_autocast_dtype("cuda")
        torch.set_autocast_dtype("cuda", torch.bfloat16)
        torch.set_autocast_enabled("cuda", True)  # `torch.autocast` declines where there is no GPU
        try:
            victim.predict(["a good film"])
        finally:
            torch.set_autocast_enabled("cuda", False)
            torch.set_autocast_dtype("cuda", usual_type)
    *inner_layers, logit_layer = log.calls
    assert not logit_layer
    # A transformer's last layer reads the first token alone, and does so in 32 bits.
    assert set(inner_layers) == {"lstm": {False}, "wordcnn": set()}.get(kind, {True, False})
