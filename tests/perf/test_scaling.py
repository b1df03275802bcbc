"""Ten times the examples, ten times the text length, and whole commands."""

import os
import subprocess
import sys
from functools import partial

import pytest

import bench
from bench.victims.packed import PackedEncoder
from tests.perf.conftest import note
from tests.perf.loops import attack_loop
from tests.support import ROOT, parry

FIRST_RELEASE = "2c106ad"
TINY_WIDTH = 128


@pytest.mark.parametrize("samples", [150, 1500])
def test_ten_times_the_examples(samples, tiny, tmp_path, timed):
    matrix = {"datasets": "sst2", "victims": f"pretrained:model={tiny}", "defenses": "none", "attacks": "pwws"}
    code = f"import bench; bench.run(**{matrix}, samples={samples}, out={str(tmp_path)!r}, workers=1, quiet=True)"
    code += "; import resource; print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    peaks = []

    def run(_):
        peaks.append(float(subprocess.check_output([sys.executable, "-c", code])))
        return samples

    timed("examples", str(samples), run, rounds=1)
    (cell,) = bench.results(tmp_path).itertuples()
    queries = sum(record["total_queries"] for record in bench.examples(tmp_path))
    note("examples", str(samples), seconds=round(cell.attack_seconds, 2), units=queries, megabytes=round(peaks[0]))
    assert cell.n == samples


@pytest.mark.parametrize("sentences", [1, 10])
def test_ten_times_the_text_length(sentences, tiny, data, timed, monkeypatch):
    """The units are the MFLOP of one layer on the rows that the attack needs, attention included."""
    positive = [example.text for example in data.test if example.label == 1]
    texts = [" ".join(positive[start : start + sentences]) for start in range(0, 100, 10)]
    examples = [bench.Example(number, text, 1) for number, text in enumerate(texts)]
    first_states, lengths = PackedEncoder.first_states, []

    def counted(encoder, rows):
        lengths.extend(map(len, rows))
        return first_states(encoder, rows)

    def work(run):
        lengths.clear()
        run(examples)
        return round(sum(24 * TINY_WIDTH**2 * length + 4 * TINY_WIDTH * length**2 for length in lengths) / 1e6)

    monkeypatch.setattr(PackedEncoder, "first_states", counted)
    prepare = partial(attack_loop, "pwws", tiny, data.validation[:1], max_length=512)
    assert timed("length", str(sentences), work, prepare, rounds=3 if sentences == 1 else 1) > 0


@pytest.fixture(scope="module")
def first_release(request):
    """A folder from which that release can be imported."""
    folder = request.config.cache.mkdir(f"release-{FIRST_RELEASE}")
    if not (folder / "bench").exists():
        archive = ["git", "archive", "--prefix=source/", f"--output={folder}/source.zip", FIRST_RELEASE]
        if subprocess.run(archive, cwd=ROOT).returncode:
            pytest.skip("needs the repository's history")
        install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", folder, folder / "source.zip"]
        subprocess.run(install, check=True)
    return folder


@pytest.mark.parametrize("side", ["parrybench", FIRST_RELEASE])
def test_quick(side, first_release, tmp_path, timed):
    """Each release's own preset, from an empty folder, once a few of its cells have filled the download cache."""
    environment = os.environ | {"PYTHONPATH": str(ROOT if side == "parrybench" else first_release)}
    command = [sys.executable, "-c", "from bench.cli.main import main; main()", "run", "quick", "--device", "cpu"]
    run = partial(subprocess.run, cwd=tmp_path, env=environment, check=True)
    run([*command, "--victim", "bert-tiny:train_rows=32", "--defense", "none", "--samples", "1", "--out", "warm"])
    assert timed("quick", side, lambda _: int(run(command).returncode == 0), rounds=1)


@pytest.mark.parametrize("command", ["--help", "run paper-rmlm --dry-run"])
def test_command(command, tmp_path, timed):
    assert timed(command, "parrybench", lambda _: parry(*command.split(), cwd=tmp_path).returncode == 0)
