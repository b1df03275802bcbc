"""What the benchmarks ran on, and how fast it multiplies in each arithmetic."""

import time

import cpuinfo
import torch

from bench.victims.arithmetic import has_bf16, has_int8
from bench.victims.linear import InferenceLinear

INSTRUCTIONS = {"avx2": "AVX2", "avx512f": "AVX-512", "avx512_bf16": "bf16", "avx512_vnni": "VNNI", "avx_vnni": "VNNI"}
INSTRUCTIONS |= {"amx_tile": "AMX"}


def describe_machine():
    processor = cpuinfo.get_cpu_info()
    machine = {
        "processor": processor.get("brand_raw", "unknown"),
        "instructions": sorted({name for flag, name in INSTRUCTIONS.items() if flag in processor.get("flags", ())}),
        "threads": torch.get_num_threads(),
        "torch": torch.__version__.partition("+")[0],
        "rates": matrix_rates("cpu"),
    }
    if torch.cuda.is_available():
        machine |= {"gpu": torch.cuda.get_device_name(), "gpu_rates": matrix_rates("cuda")}
    return machine


def matrix_rates(device):
    """The best GFLOP/s on one large product, with the conversion of its input. Emulated bf16 gets fewer rows."""
    rows = {"fp32": 2048, "bf16": 2048 if has_bf16(device) else 64} | ({"int8": 2048} if has_int8(device) else {})
    weight = torch.randn(3072, 768, device=device)
    layer = InferenceLinear(weight, weight[:, 0].clone())
    rates = {}
    for arithmetic, count in rows.items():
        x, times = torch.randn(count * (16 if device == "cuda" else 1), 768, device=device), []
        for _ in range(10):
            started = time.perf_counter()
            layer(x, arithmetic)[0, 0].item()
            times.append(time.perf_counter() - started)
        rates[arithmetic] = round(2e-9 * x.numel() * len(weight) / min(times))
    return rates
