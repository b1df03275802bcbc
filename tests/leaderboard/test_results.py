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


def test_the_manuals_answers_are_those_of_the_standard_board():
    cells = bench.results("published").set_index(["threat", "defense"])
    synonyms, typos = cells.loc["words:k=2"], cells.loc["typos:k=1"]
    assert list(synonyms.index[synonyms.rank_best == 1]) == ["online-at"]
    assert list(typos.index[typos.rank_best == 1]) == ["roben"]
    assert set(synonyms.query("significant == True and worst_case_gain > 0").index) == {"online-at", "sem", "fgws"}
    assert synonyms.worst_case_gain["roben"] < 0
    assert typos.significant[["online-at", "spellcheck"]].all()
    assert not typos.significant[["corrector-luong", "corrector-bahdanau"]].any()
    assert typos.worst_case_gain["spellcheck"] / typos.worst_case_gain["roben"] == pytest.approx(0.5, abs=0.1)
    assert cells.exact[cells["rank"] <= 5].all()


def test_a_run_of_the_preset_has_the_published_boards_signatures(shared, tmp_path, monkeypatch):
    monkeypatch.setenv("PARRY_DATA", str(shared))
    planned = bench.run("standard", defenses="none", samples=20, dry_run=True, out=tmp_path, quiet=True)
    published = bench.results("published").query("defense == 'none'")
    assert list(planned.signatures) == list(published.signatures), "new runs would not be ranked with the board"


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
