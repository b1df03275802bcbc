"""`standard` on randomised defenses, against the same cascade with every draw and pass computed in full."""

from dataclasses import replace

import pytest

import bench
from tests.perf.conftest import SETTING
from tests.perf.loops import count_queries
from tests.support import loaded_attack, skip_views, under

THREAT = "words:k=2"
EXAMPLES = {"ranmask": 10, "rmlm": 30}


@pytest.fixture(scope="module")
def runs(request):
    """A results folder with both defenses trained, which later benchmarks reuse."""
    out = request.config.cache.mkdir("randomised-sst2") / "runs"
    matrix = {"datasets": "sst2", "victims": "bert-tiny", "threats": THREAT, "attacks": "standard"}
    with pytest.MonkeyPatch.context() as patch:
        skip_views(patch)
        bench.run(**matrix, defenses=list(EXAMPLES), samples=1, out=out, device="cpu", quiet=True)
    return out


@pytest.mark.parametrize("side", ["parrybench", "every draw"])
@pytest.mark.parametrize("defense", EXAMPLES)
def test_standard(defense, side, runs, data, timed):
    classifier = bench.load(defense, threat=THREAT, seed=0, out=runs, device="cpu")
    pipeline = classifier._pipeline
    is_ours = pipeline.has_shortcuts = side == "parrybench"
    setting = under(THREAT, replace(SETTING, chosen_victim=pipeline.last.victim))
    attack = loaded_attack("standard" if is_ours else "standard:screen=off", setting)
    examples = bench.sample(data.test, EXAMPLES[defense], 0)
    count_queries(attack, pipeline, [bench.Example(0, "good .", 1)])

    def work(_):
        return count_queries(attack, pipeline, examples)

    assert timed(f"standard-{defense}", side, work, rounds=1, profile=is_ours) > len(examples)
