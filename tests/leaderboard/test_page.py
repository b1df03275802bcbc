"""What the page says, and its plots' files."""

import shutil
from xml.etree import ElementTree

import pandas as pd
import pytest
from bs4 import BeautifulSoup

import bench
import leaderboard
from leaderboard.boards import make_boards
from leaderboard.entries import make_entries
from leaderboard.examples import excerpt
from leaderboard.finding import make_finding
from leaderboard.names import distinct_names, slug
from leaderboard.published import beside_published, differences
from tests.leaderboard.hand_written import fields_of, text_of
from tests.leaderboard.made_up import PAPER, cell, paper_matrix, tables
from tests.support import ranked_frame

SCRIPT = "</script><script>document.title='owned'</script> $x$"


def entries_of(*cells, titles=()):
    table = ranked_frame(cells)
    (board,) = make_boards(table.assign(defense_title=table["defense"].map(dict(titles))))
    return make_entries(board)


def parsed(table):
    return BeautifulSoup(leaderboard.to_html(table), "html.parser")


def test_a_row_has_its_title_paper_intervals_gain_and_costs_as_multiples():
    table = ranked_frame([cell("none", 10), cell("mask:rate=0.1", 29, ca=88, latency_ms_32=120)])
    html = parsed(table.assign(defense_title=["No defense", "Mask"], defense_paper=["javascript:alert(1)", PAPER]))
    assert fields_of(html, "mask:rate=0.1") == {
        "rank": "1",
        "robust": "29.0 21.0–38.5",
        "gain": "+19.0 significant",
        "clean": "88.0 80.2–93.0",
        "query": "24× 120 ms",
        "training": "2.0× 38 s",
    }
    assert [text_of(name) for name in html.select(".ranking .open")] == ["Mask", "No defense"]
    assert [link["href"] for link in html.select(".ranking a")] == [PAPER]


def test_only_web_addresses_become_links():
    links = dict.fromkeys(["defense_paper", "attack_paper", "mlflow_url"], "javascript:stolen()")
    assert "stolen" not in leaderboard.to_html(ranked_frame([cell("none", 10)]).assign(**links))


def test_a_screened_attack_is_not_other_hardware():
    screened = cell("mine", 20, hardware="CPU, screened by int8")
    html = parsed(ranked_frame([cell("none", 10, hardware="CPU"), screened]))
    plain = parsed(ranked_frame([cell("none", 10, hardware="CPU"), cell("mine", 20, hardware="CPU")]))
    other = parsed(ranked_frame([cell("none", 10, hardware="CPU"), cell("mine", 20, hardware="GPU")]))
    assert html.text.count("×") == plain.text.count("×") > other.text.count("×")


def test_times_from_other_hardware_are_no_multiples():
    html = parsed(ranked_frame([cell("none", 10, hardware="<GPU>"), cell("mine", 20, hardware="CPU")]))
    assert (fields_of(html, "mine")["query"], fields_of(html, "none")["query"]) == ("5.0 ms", "1.0× 5.0 ms")
    assert "Timed on <GPU>; CPU." in html.get_text()


def test_ablations_and_sweeps_fold_under_their_method_and_keep_their_ranks():
    survivors = {"r-no-x": 40, "r:k=1,s=2": 35, "other": 30, "r": 20, "none": 10}
    titles = {"r": "R", "r:k=1,s=2": "R", "r-no-x": "R: without X"}
    entries = entries_of(*(cell(defense, count) for defense, count in survivors.items()), titles=titles)
    assert [(entry.name, entry.scores.rank, entry.head.defense) for entry in entries] == [
        ("other", 3, "other"),
        ("R", 4, "r"),
        ("R: without X", 1, "r"),
        ("R (k=1, s=2)", 2, "r"),
        ("none", 5, "none"),
    ]


def test_a_ranked_variant_does_not_hide_under_an_unranked_method():
    fair = {"verdict": "fair"}
    entries = entries_of(cell("none", 9, **fair), cell("r", 50, ca=40, **fair), cell("r:k=1", 20, **fair))
    assert [(entry.name, entry.is_variant) for entry in entries] == [("r (k=1)", False), ("none", False), ("r", False)]


def test_a_name_shows_only_what_tells_it_from_its_namesakes():
    titles = {'a:k=1,p="x,y@z"': "A", 'a:k=2,p="x,y@z"': "A", "b:k=1@c:k=2": "B + C", "mine": "D", "d": "D"}
    assert list(distinct_names(titles).values()) == ["A (k=1)", "A (k=2)", "B + C", "D (mine)", "D (d)"]


def test_unusual_names_get_slugs_of_their_own():
    names = ["评论", "新闻", "../a", "a", "A", "x" * 300, "x" * 301]
    assert len({slug(name) for name in names}) == len(names)
    assert all(slug(name).replace("-", "").isalnum() and len(slug(name)) < 35 for name in names)


@pytest.mark.parametrize(
    ("cells", "finding"),
    [
        (
            [cell("none", 10)],
            "Undefended, the victim keeps 10.0% accuracy under attack. No defense is ranked against it.",
        ),
        ([cell("none", 0, status="failed")], "No defense is ranked on this board."),
        (
            [cell("a", 30)],
            "a leads, with 30.0% robust accuracy. The undefended victim has no result to compare it with.",
        ),
        (
            [cell("none", 10), cell("a", 12, ca=91)],
            "No defense is significantly more robust than the undefended victim, which keeps 10.0%. "
            "The best method is a, with 12.0%. It loses no clean accuracy.",
        ),
        (
            [cell("none", 40), cell("a", 10)],
            "No defense is significantly more robust than the undefended victim, which keeps 40.0%.",
        ),
        (
            [cell("none", 10), cell("a", 10), cell("a:k=1", 40, ca=85)],
            "Only one variant is significantly more robust than the undefended victim, which keeps 10.0%. "
            "The variant “a (k=1)” reaches 40.0% at 85.0% clean accuracy.",
        ),
        (
            [cell("none", 10), cell("a", 40, ca=87, latency_ms_32=100, randomized=True), cell("b", 30), cell("c", 11)],
            "a leads, with 40.0% robust accuracy against 10.0% undefended. "
            "It loses 3.0 points of clean accuracy and takes 20× as long to answer. It is flagged as unaudited. "
            "2 of the 3 ranked methods gain significantly; the best that hardly slows a query is b, with 30.0%.",
        ),
    ],
)
def test_the_finding_says_what_the_ranked_table_says(cells, finding):
    made = make_finding(entries_of(*cells))
    assert " ".join([made.headline, *made.sentences]) == finding


def test_published_figures_stand_under_ours_with_what_differs():
    cells = [
        cell(defense, 5, "sst2", "bert-tiny", attack, stand_ins=["small vectors"])
        for defense in ("rmlm:rate=0.5", "mine", "none")
        for attack in ("pwws:compat=rmlm", "textfooler", "textfooler:eot=8")
    ]
    (board,) = make_boards(ranked_frame(cells))
    pairs = {(ours.defense, ours.attack): (ours, theirs) for ours, theirs in beside_published(board)}
    assert set(pairs) == {(d, a) for d in ("none", "rmlm:rate=0.5") for a in ("pwws:compat=rmlm", "textfooler")}
    assert differences(*pairs["rmlm:rate=0.5", "pwws:compat=rmlm"]) == [
        "BERT-tiny in place of BERT",
        "100 attacked examples in place of 1,000",
        "the defense has rate=0.5",
        "small vectors",
    ]
    html = parsed(ranked_frame(cells))
    assert "What differs here: BERT-tiny in place of BERT; 100 attacked" in text_of(
        html.select_one(".published-legend")
    )
    _, published, differs = map(text_of, html.select(".attacks [data-defense^=rmlm] tr"))
    assert published == "Wang et al. (2023), table 2 87.9 34.9 59.8 113 27.9 52.6 39.5 78 26.4"
    assert differs == "What also differs: the defense has rate=0.5."


def test_plots_are_saved_as_svg_and_pdf_under_names_that_other_boards_do_not_change():
    cells = [cell("none", 10), cell(SCRIPT, 40, ca=80), cell("tied", 10)]
    cells += [cell(f"mask:rate={rate}", 20, options={"defense": {"rate": rate}}) for rate in (0.1, 0.3)]
    plots = leaderboard.to_plots(*tables([cell("none", 3, dataset="another"), *cells], "a good film"))
    kinds = "latency accuracy training budget change mask-by-rate".split()
    names = [f"plots/d_v_unbounded_seed-0_{kind}.svg" for kind in kinds]
    for_papers = [f"plots/d_v_unbounded_seed-0_{kind}.pdf" for kind in ("latency", "accuracy")]
    alone = [f"plots/another_v_unbounded_seed-0_{kind}.svg" for kind in ("budget", "change")]
    assert set(plots) == {*names, *for_papers, *alone}
    assert all(content.startswith(b"%PDF") for name, content in plots.items() if name.endswith(".pdf"))
    nodes = list(ElementTree.fromstring(plots[names[0]]).iter())
    assert not [node for node in nodes if node.tag.endswith("script")]
    texts = [node.text for node in nodes if node.tag.endswith("text")]
    assert "3,4" in texts, "tied points share a label"
    assert any(text.startswith("</script><script>") for text in texts)


def test_the_full_paper_matrix_stays_under_ten_megabytes():
    table, examples = paper_matrix()
    page = leaderboard.to_html(table, examples)
    assert (page.count('class="introduction"'), page.count('"parts"') > 3 * len(table)) == (9, True)
    assert len(page.encode()) < 10_000_000


def test_studies_stand_apart_even_where_they_share_a_cell():
    parts = {"first": [cell("none", 10), cell("mask", 20)], "second": [cell("none", 10)]}
    found = [[part.assign(study=name) for part in tables(cells, "a good film")] for name, cells in parts.items()]
    table, examples = (pd.concat(same, ignore_index=True) for same in zip(*found, strict=True))
    boards = [(board.title, [row.defense for row in board.rows]) for board in make_boards(table)]
    assert boards == [("first: v on d, unbounded", ["mask", "none"]), ("second: v on d, unbounded", ["none"])]
    assert leaderboard.to_html(table, examples).count('"parts"') == 9


def test_a_long_text_is_cut_down_to_its_edits():
    parts = excerpt("a" * 5000 + "old" + "b" * 5000, [(5000, 5003, "new")])
    assert (parts[1:3], len("".join(parts)) < 600) == (["old", "new"], True)


def test_folders_merge_into_one_ranking(run_toy, tmp_path):
    run_toy(out=tmp_path / "a")
    run_toy(out=tmp_path / "b", defenses="spellcheck")
    shutil.copytree(tmp_path / "a", tmp_path / "copy")
    merged = bench.results(tmp_path / "a", merge=[tmp_path / "b", tmp_path / "copy"]).set_index("defense")
    assert merged["rank"].to_dict() == {"none": 2, "spellcheck": 1}
    assert merged.worst_case_gain["spellcheck"] > 0
    page = bench.render(tmp_path / "a", merge=tmp_path / "b")
    assert page.count('"parts"') == bench.render(tmp_path / "a").count('"parts"') + 3
