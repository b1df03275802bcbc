"""Linear layers in each arithmetic. oneDNN's private operations are used where torch has them, and only there."""

from types import SimpleNamespace

import pytest
import torch
from torch.nn import functional

import bench
from bench.victims import linear
from bench.victims.arithmetic import has_int8

needs_int8 = pytest.mark.skipif(not has_int8("cpu"), reason="needs an x86 processor and oneDNN")


@pytest.fixture
def operands(monkeypatch):
    """Inputs, a weight and a bias, whose product counts as large, on a processor that prefers oneDNN."""
    monkeypatch.setattr(linear, "_LARGE_PRODUCT", 0)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    torch.manual_seed(0)
    return torch.randn(5, 8), torch.randn(3, 8), torch.randn(3)


@pytest.mark.parametrize("remaining", ["_reorder_linear_weight", "_linear_pointwise"])
def test_the_plain_path_is_taken_if_either_operation_is_missing(remaining, operands, monkeypatch):
    x, weight, bias = operands
    operations = SimpleNamespace(**{remaining: lambda *_: pytest.fail(f"{remaining} was called")})
    monkeypatch.setattr(torch.ops, "mkldnn", operations)
    expected = functional.gelu(functional.linear(x, weight, bias))
    assert torch.equal(bench.fast_linear(weight, bias, gelu=True)(x), expected)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs a build of torch with oneDNN")
def test_this_release_of_torch_takes_the_fast_path(operands, monkeypatch):
    x, weight, bias = operands
    expected = functional.gelu(functional.linear(x, weight, bias))
    monkeypatch.setattr(functional, "linear", lambda *_: pytest.fail("the plain path was taken"))
    torch.testing.assert_close(bench.fast_linear(weight, bias, gelu=True)(x), expected)


@pytest.mark.parametrize("arithmetic", ["bf16", pytest.param("int8", marks=needs_int8)])
@pytest.mark.parametrize("gelu", [False, True])
def test_narrow_arithmetic_is_close_to_fp32(arithmetic, gelu):
    torch.manual_seed(0)
    layer, x = linear.InferenceLinear(torch.randn(48, 256) / 16, torch.randn(48), gelu), torch.randn(20, 256)
    error = (layer(x, arithmetic) - layer(x, "fp32")).abs()
    assert 0 < error.mean() < 0.02


@needs_int8
def test_int8_scales_each_token_by_itself_and_does_not_overflow():
    layer = linear.InferenceLinear(torch.ones(3, 512), torch.zeros(3))
    x = torch.tensor([1e-3, 0, 1e3, -1])[:, None].expand(4, 512)
    torch.testing.assert_close(layer(x, "int8"), layer(x, "fp32"), rtol=1e-4, atol=1e-6)
    assert torch.equal(layer(x[:1], "int8"), layer(x, "int8")[:1])


def test_int8_is_not_offered_without_its_operations(monkeypatch):
    monkeypatch.setattr(torch.ops, "onednn", SimpleNamespace())
    assert not has_int8("cpu")
