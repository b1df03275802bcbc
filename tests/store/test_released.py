"""Each folder under `released/` was written by a release, with the cells that it then gave."""

import json
import shutil
from pathlib import Path

import pytest

import bench


@pytest.mark.parametrize("release", sorted(Path(__file__).with_name("released").iterdir()), ids=lambda path: path.name)
def test_stored_results_open_whole_and_their_training_and_attacks_are_not_redone(release, run_toy, tmp_path):
    out = shutil.copytree(release / "results", tmp_path / "runs")
    before = json.loads((release / "cells.json").read_text())

    def as_before():
        cells = json.loads(bench.render(out, "json"))
        return [{name: cell[name] for name in old} for cell, old in zip(cells, before, strict=True)] == before

    assert as_before()
    assert '"parts"' in bench.render(out)
    assert "| swap-1:search=worst | 100.0 | 50.0 |" in bench.report(out)
    assert bench.load("none", out=out, plugins=release / "stored.py").predict(["lovely"]).labels.tolist() == [1]
    run_toy(matrix=release / "matrix.yaml")
    assert as_before()
