"""The published results, and what is generated from them."""

import json

import pytest

import bench
from bench.planning.matrix_file import read_matrix
from bench.reporting.table import to_frame
from leaderboard.published import published_result
from scripts import publish

EXPORTS = sorted(publish.RESULTS.glob("*.json"))
STACK = "spellcheck@online-at:threat=words:k=2"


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


@pytest.fixture(scope="module")
def ranked():
    return publish.ranked_tables()


def under_each_threat(table):
    cells = to_frame(table.rows).set_index(["threat", "defense"])
    return cells.loc["words:k=2"], cells.loc["typos:k=1"]


def gainers(cells):
    return set(cells.query("significant == True and worst_case_gain > 0").index)


def test_the_manuals_picks_are_those_of_the_larger_sample(ranked):
    synonyms, typos = under_each_threat(ranked["standard-1000"])
    assert set(synonyms.index[synonyms.rank_best == 1]) == {"online-at", STACK}
    assert list(typos.index[typos.rank_best == 1]) == ["roben"]
    assert synonyms["rank"]["sem"] == 3
    assert synonyms.worst_case_gain["sem"] < synonyms.worst_case_gain["online-at"] / 2
    assert synonyms.significant["roben"] and synonyms.worst_case_gain["roben"] < 0
    assert not typos.significant[["corrector-luong", "corrector-bahdanau"]].any()
    assert typos.worst_case_gain["spellcheck"] / typos.worst_case_gain["roben"] == pytest.approx(0.5, abs=0.1)
    assert synonyms.worst_case[STACK] == pytest.approx(synonyms.worst_case["online-at"], abs=1)
    assert typos.worst_case[STACK] == pytest.approx(typos.worst_case["spellcheck"], abs=1)
    assert typos.ca["none"] - typos.ca[STACK] == pytest.approx(1, abs=0.5)
    for cells in synonyms, typos:
        assert cells.exact.all()
        assert set(cells.compared_n) == {1000}
        assert "ttso" not in gainers(cells)
        assert cells.worst_case.value_counts().max() <= 3


def test_the_manuals_verdict_on_the_randomised_defenses_is_that_of_the_whole_board(ranked):
    synonyms, typos = (cells.drop(STACK) for cells in under_each_threat(ranked["standard"]))
    assert gainers(synonyms[synonyms.randomized]) == set()
    assert gainers(typos[typos.randomized]) == {"rsmi", "diffusedef"}
    assert typos.worst_case["diffusedef"] == typos.worst_case["freelb++"]
    assert set(typos.index) == set(synonyms.index)
    for cells in synonyms, typos:
        fifth_best = cells.worst_case[~cells.randomized].nlargest(5).min()
        assert cells.worst_case[cells.randomized].max() <= fifth_best
        assert set(cells.compared_n) == {300}


def test_the_picks_hold_under_each_seed_and_the_smaller_gains_do_not(ranked):
    cells = to_frame(ranked["seeds"].rows).set_index(["threat", "defense", "seed"]).sort_index()
    synonyms, typos = cells.loc["words:k=2"], cells.loc["typos:k=1"]
    assert list(synonyms["rank"]["online-at"]) == list(typos["rank"]["roben"]) == [1, 1, 1]
    assert list(typos["rank"]["spellcheck"]) == [2, 2, 2]
    for defense in ("sem", "freelb++"):
        assert list(typos.worst_case_gain[defense] > 0) == [True, True, False]
        assert not synonyms.significant[defense, 2]


def test_the_manual_names_the_leaders_on_other_data(ranked):
    cells = to_frame(ranked["datasets"].rows)
    leaders = cells[cells["rank"] == 1]
    assert set(zip(leaders.dataset, leaders.threat.str.partition(":")[0], leaders.defense, strict=True)) == {
        ("snli", "words", "online-at"),
        ("snli", "typos", "roben"),
        ("agnews", "words", "none"),
        ("agnews", "typos", "roben"),
        ("sms-spam", "lookalikes", "online-at"),
        ("sms-spam", "lookalikes", "unicode"),
    }
    spam = cells[cells.dataset == "sms-spam"]
    assert set(spam.query("significant == True and worst_case_gain < 0").defense) == {"roben", "spellcheck"}
    assert cells[cells.dataset != "sms-spam"].exact.all()


def test_the_language_model_was_judged_exactly_and_its_answers_depend_on_the_text(ranked):
    (cell,) = to_frame(ranked["llm"].rows).itertuples()
    assert cell.exact
    assert not cell.flags
    assert cell.worst_case_high < cell.ca_low


def stronger_than_undefended(cells):
    """The pairs of a defense and an attack, without options, in which it is significantly ahead."""
    baseline = cells[cells.defense == "none"].set_index(["victim", "attack"]).paa_verified
    return {
        (cell.defense.partition(":")[0], cell.attack.partition(":")[0])
        for cell in cells[cells.p_holm < 0.05].itertuples()
        if cell.paa_verified > baseline[cell.victim, cell.attack]
    }


def test_the_manuals_account_of_the_papers_protocol(ranked):
    cells = to_frame(ranked["papers"].rows)
    assert set(cells.verdict) == {"fair"}
    first_hit = cells.pivot(index="defense", columns="attack", values="paa")
    for attack in ("pwws", "textfooler", "bert-attack"):
        for defense in ("rmlm", "ranmask", "freelb++"):
            ours = first_hit[attack][defense] - first_hit[attack]["none"]
            defended, undefended = (published_result("sst2", "bert", name, attack).paa for name in (defense, "none"))
            assert ours == pytest.approx(defended - undefended, abs=6)
    assert (first_hit.loc["rmlm"] > first_hit.loc["rmlm-no-detection"]).all()

    ahead = stronger_than_undefended(cells)
    assert {attack for defense, attack in ahead if defense == "rmlm"} == set(first_hit.columns) - {"swap-drop-2"}
    assert {defense for defense, attack in ahead if attack == "swap-drop-2"} == {"corrector-luong"}
    assert {attack for defense, attack in ahead if defense == "corrector-luong"} == {"swap-drop-2"}
    assert not {defense for defense, _ in ahead} & {"rmlm-joint-victim", "flooding-x"}

    defenses = cells.drop_duplicates("defense").set_index("defense")
    assert defenses.worst_case["rmlm"] == defenses.worst_case["rmlm-no-detection"] < 10
    for ablation in ("rmlm-no-finetune", "rmlm-mlm-masking"):
        assert defenses.ca[ablation] < defenses.ca["rmlm"]
        assert defenses.worst_case[ablation] >= defenses.worst_case["rmlm"]
    assert list(defenses.index[defenses.unranked.notna()]) == ["rmlm-no-threshold"]


def test_rmlm_gains_on_bert_base_what_was_published(ranked):
    cells = to_frame(ranked["bert-base"].rows).query("threat == 'unbounded'")
    assert stronger_than_undefended(cells) == {("rmlm", "pwws"), ("rmlm", "textfooler")}
    for attack, pair in cells.groupby("attack"):
        undefended, defended = pair.sort_values("defense").itertuples()
        published = [published_result("sst2", "bert", name, attack.partition(":")[0]) for name in ("none", "rmlm")]
        assert defended.paa - undefended.paa == pytest.approx(published[1].paa - published[0].paa, abs=5)
        assert (round(undefended.ca - defended.ca), round(published[0].ca - published[1].ca)) == (5, 3)
        assert round(defended.latency_ms_32 / undefended.latency_ms_32) == 4
        assert 2 < defended.train_seconds / 3600 < 2.5


def test_no_defense_gains_significantly_on_bert_base_within_one_synonym(ranked):
    cells = to_frame(ranked["bert-base"].rows).query("threat == 'words:k=1'")
    undefended, online_at, rmlm = cells.sort_values("defense").itertuples()
    assert (undefended.exact, online_at.exact, rmlm.exact) == (True, True, False)
    assert min(online_at.worst_case_p_holm, rmlm.worst_case_p_holm) > 0.05
    assert online_at.ca == pytest.approx(undefended.ca, abs=0.5)


def test_the_manuals_account_of_the_lstm_and_wordcnn(ranked):
    assert stronger_than_undefended(to_frame(ranked["classic"].rows)) == set()
    cells = to_frame(ranked["authors"].rows)
    rmlm = cells[cells.defense.str.startswith("rmlm")]
    assert {defense for defense, _ in stronger_than_undefended(cells)} == {"rmlm"}
    assert (rmlm.p_holm < 0.05).all()
    assert all(measures["ascent_steps"] > 10 for measures in cells[cells.defense == "flooding-x"].measures)
    undefended_ca = cells[cells.defense == "none"].groupby("victim").ca.first()
    costs = {round(undefended_ca[cell.victim.partition(":")[0]] - cell.ca) for cell in rmlm.itertuples()}
    assert costs == {6, 11}


def test_a_run_of_the_preset_has_the_published_boards_signatures(shared, tmp_path, monkeypatch):
    monkeypatch.setenv("PARRY_DATA", str(shared))
    planned = bench.run("standard", defenses="none", samples=20, dry_run=True, out=tmp_path, quiet=True)
    published = bench.results("published").query("defense == 'none'")
    assert list(planned.signatures) == list(published.signatures), "new runs would not be ranked with the board"


def test_the_speed_tables_are_those_of_the_stored_timings():
    document = publish.PERFORMANCE.read_text(encoding="utf-8")
    assert "<!-- /ratios -->" in document
    assert publish.with_speed_tables(document) == document, "run make publish"


def test_the_manuals_tables_and_the_page_are_those_of_the_results(ranked):
    boards = publish.studies(ranked)
    for path in publish.DOCUMENTS:
        document = path.read_text(encoding="utf-8")
        assert "<!-- /" in document
        assert publish.with_tables(document, boards) == document, "run make publish"
    page = (publish.RESULTS / "index.html").read_text(encoding="utf-8")
    assert page.count("data-attack=") == sum(len(table.rows) for table in ranked.values())
