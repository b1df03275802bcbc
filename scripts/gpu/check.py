"""Run the CUDA tests and the GPU's benchmarks within ten minutes, and write a report: make gpu-check."""

import argparse
import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from scripts import speed_tables

ROOT = Path(__file__).resolve().parents[2]
TEST_SECONDS = 280
BENCHMARK_SECONDS = 240
SECONDS_TO_STOP = 15  # after an interrupt, in which pytest writes what it has
MAX_TEST_WORKERS = 10
REHEARSAL_SLOWNESS = 4  # a rehearsal on few cores gets so many times as long


def run_pytest(arguments: Sequence[str], variables: Mapping[str, str], seconds: float, log: Path) -> tuple[bool, str]:
    """Whether pytest passed within `seconds`, and its summary. Its output goes to `log`."""
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", *arguments]
    environment = {**os.environ, "OMP_WAIT_POLICY": "PASSIVE", **variables}
    print(f"Running pytest {' '.join(arguments)}", flush=True)
    with log.open("w", encoding="utf-8") as file:
        process = subprocess.Popen(command, cwd=ROOT, env=environment, stdout=file, stderr=subprocess.STDOUT)
        is_in_time = _ends_within(process, seconds)
        if not is_in_time:
            process.send_signal(signal.SIGINT)
            if not _ends_within(process, SECONDS_TO_STOP):
                process.kill()
    lines = log.read_text(encoding="utf-8", errors="replace").splitlines()
    summary = [line for line in lines[:-1] if line.startswith(("FAILED", "ERROR", "SKIPPED"))] + lines[-1:]
    if not is_in_time:
        summary.append(f"Stopped after {seconds:.0f} s.")
    return process.returncode == 0, "\n".join(["```", *summary, "```"])


def _ends_within(process: subprocess.Popen[bytes], seconds: float) -> bool:
    try:
        process.wait(seconds)
    except subprocess.TimeoutExpired:
        return False
    return True


def benchmark_tables(timings: Path) -> list[str]:
    """The rates, ratios and profiles that were measured. None if no benchmark ended."""
    if not timings.exists():
        return []
    figures = json.loads(timings.read_text(encoding="utf-8"))
    measured = [line for line in speed_tables.ratios(figures).splitlines() if "not run" not in line]
    return [speed_tables.machine(figures), "\n".join(measured), speed_tables.profile(figures)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("gpu-report"), help="the folder of the report and the logs")
    parser.add_argument("--rehearse", action="store_true", help="use the CPU and bert-tiny, to try the check itself")
    arguments = parser.parse_args()

    import torch

    if not (arguments.rehearse or torch.cuda.is_available()):
        sys.exit("PyTorch finds no CUDA GPU. Install its CUDA build, or try the check on the CPU with --rehearse.")
    out = arguments.out.absolute()
    out.mkdir(parents=True, exist_ok=True)
    timings = out / "timings.json"
    timings.unlink(missing_ok=True)
    variables = {"PARRY_REHEARSAL": str(int(arguments.rehearse))}
    slowness = REHEARSAL_SLOWNESS if arguments.rehearse else 1

    tests = ["tests/scheduler/test_cuda.py", f"--numprocesses={min(MAX_TEST_WORKERS, os.cpu_count() or 1)}"]
    one_thread = variables | {"OMP_NUM_THREADS": "1"}
    tests_pass, test_summary = run_pytest(tests, one_thread, slowness * TEST_SECONDS, out / "tests.log")
    benchmarks = ["tests/perf/test_device_speed.py", f"--timings={timings}"]
    benchmarks_pass, summary = run_pytest(benchmarks, variables, slowness * BENCHMARK_SECONDS, out / "benchmarks.log")

    parts = ["# GPU check"]
    if arguments.rehearse:
        parts.append("**A rehearsal:** the CPU stood in for the GPU, and `bert-tiny` for BERT-base.")
    parts += ["## Tests", test_summary, "## Benchmarks", summary, *benchmark_tables(timings)]
    report = "\n\n".join(parts) + "\n"
    (out / "report.md").write_text(report, encoding="utf-8")
    print(f"\n{report}\nThe report and the logs are in {out}.")
    sys.exit(0 if tests_pass and benchmarks_pass else 1)


if __name__ == "__main__":
    main()
