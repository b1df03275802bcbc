"""The published results, and what is generated from them."""

import json

import pytest

import bench
from bench.planning.matrix_file import read_matrix
from scripts import publish

EXPORTS = sorted(publish.RESULTS.glob("*.json"))


@pytest.mark.parametrize("path", EXPORTS, ids=lambda path: path.stem)
def test_the_outcomes_give_the_stored_ranks_and_tests_and_the_matrix_file_lists_the_cells(path):
    stored = json.loads(path.read_text())
    for found, cell in zip(json.loads(bench.render(path, "json")), stored, strict=True):
        assert {name: found[name] for name in cell} == {
            name: pytest.approx(value) if isinstance(value, float) else value for name, value in cell.items()
        }
        assert (cell["status"], bool(cell["hardware"]), "torch" in cell["versions"]) == ("done", True, True)
    listed = {(spec.dataset.name, spec.samples) for spec in read_matrix(path.with_suffix(".yaml")).cells()}
    assert listed == {(cell["dataset"], cell["n"]) for cell in stored}


def test_the_speed_tables_are_those_of_the_stored_timings():
    document = publish.PERFORMANCE.read_text(encoding="utf-8")
    assert "<!-- /ratios -->" in document
    assert publish.with_speed_tables(document) == document, "run make publish"


def test_the_manuals_tables_and_the_page_are_those_of_the_results():
    boards = publish.studies(publish.ranked_tables())
    for path in publish.DOCUMENTS:
        document = path.read_text(encoding="utf-8")
        assert "<!-- /" in document
        assert publish.with_tables(document, boards) == document, "run make publish"
    page = (publish.RESULTS / "index.html").read_text(encoding="utf-8")
    assert page.count("data-attack=") == sum(len(json.loads(path.read_text())) for path in EXPORTS)
