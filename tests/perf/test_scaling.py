"""Ten times the examples, each time in a new process, and the commands that should feel instant."""

import subprocess
import sys

import pytest

import bench
from tests.support import parry


@pytest.mark.parametrize("samples", [150, 1500])
def test_ten_times_the_examples(samples, tiny, tmp_path, timed, capsys):
    matrix = {"datasets": "sst2", "victims": f"pretrained:model={tiny}", "defenses": "none", "attacks": "pwws"}
    code = f"import bench; bench.run(**{matrix}, samples={samples}, out={str(tmp_path)!r}, workers=1, quiet=True)"
    code += "; import resource; print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    peaks = []

    def run(_):
        peaks.append(float(subprocess.check_output([sys.executable, "-c", code])))
        return samples

    timed("a whole run, by examples", str(samples), run, rounds=1)
    (cell,) = bench.results(tmp_path).itertuples()
    with capsys.disabled():
        print(f"\n{samples} examples: {cell.attack_seconds:.1f} s in the attack loop, {peaks[0]:.0f} MB in its worker")
    assert cell.n == samples


@pytest.mark.parametrize("command", ["--help", "run paper-rmlm --dry-run"])
def test_command(command, tmp_path, timed):
    assert timed(command, "parrybench", lambda _: parry(*command.split(), cwd=tmp_path).returncode == 0)
