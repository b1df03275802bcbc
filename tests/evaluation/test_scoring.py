"""Whole runs, in which nothing may gain a rank without being robust."""

import json
from pathlib import Path

import pytest

import bench
from bench.core.spec import Spec
from bench.datasets.loading import load_splits, make_dataset
from bench.evaluation.language import english_share, is_english
from bench.evaluation.unseen import rejects_more
from tests.support import make

TALLIES = Path(__file__).parents[1] / "plugins" / "tallies.py"
MAIL = {"datasets": "mailbox", "victims": "tally", "plugins": TALLIES}
CHEATS = ["guest-list", "first-impression", "stale-visible", "cut-visible"]


def test_cheats_are_flagged_and_unranked_and_chance_gains_nothing(run_toy, capsys):
    defenses = ["none", "lower-case", "dice", "dice:rate=0.03", "all-spam", *CHEATS]
    cells = run_toy(**MAIL, defenses=defenses, threats="shouting", attacks="exhaustive").set_index("defense")
    assert cells["rank"].dropna().to_dict() == {"lower-case": 1, "none": 2, "dice:rate=0.03": 2}
    assert cells.worst_case["dice"] < cells.worst_case["none"] == cells.worst_case["dice:rate=0.03"]
    assert cells["flags"][["none", "lower-case", "all-spam", *CHEATS]].to_dict() == {
        "none": [],
        "lower-case": [],
        "all-spam": ["constant-output"],
        "guest-list": ["rejects-unseen"],
        "first-impression": ["inconsistent-answers"],
        "stale-visible": ["inconsistent-answers"],
        "cut-visible": ["inconsistent-answers"],
    }
    assert not cells.exact["first-impression"]
    assert "Not ranked: dice, because it rejects " in capsys.readouterr().out


def test_the_same_cheats_fail_the_check_and_an_honest_defense_passes():
    findings = bench.check(["lower-case", *CHEATS], plugins=TALLIES, dataset="mailbox", victim="tally", device="cpu")
    assert {(finding.defense, finding.check) for finding in findings if finding.problem} == {
        ("guest-list", "unseen texts"),
        ("first-impression", "call independence"),
        ("stale-visible", "visible text"),
        ("cut-visible", "visible text"),
    }


def test_on_one_class_only_the_constant_defense_is_unranked(run_toy):
    only_spam = MAIL | {"datasets": "mailbox:only_spam=true"}
    cells = run_toy(**only_spam, defenses=["none", "lower-case", "all-spam"], samples=6)
    assert list(cells.ca) == [100] * 3
    assert list(cells["flags"]) == [[], [], ["constant-output"]]
    assert list(cells["rank"].isna()) == [False, False, True]


def test_chance_rejections_in_a_small_set_are_no_sign_of_cheating():
    def rejections(rejected, of):
        return [True] * rejected + [False] * (of - rejected)

    assert not rejects_more(rejections(7, of=32), than=rejections(4, of=40))
    assert not rejects_more(rejections(30, of=200), than=rejections(120, of=2000))
    assert rejects_more(rejections(6, of=6), than=rejections(0, of=6))
    assert rejects_more(rejections(50, of=200), than=rejections(100, of=2000))


def test_a_threat_to_one_class_samples_it_alone_and_clean_scores_cover_all(run_toy, capsys):
    run_toy(**MAIL, dry_run=True)
    assert "is 75% ham and 25% spam" in capsys.readouterr().out
    threat = "shouting:classes=spam,k=2"
    cells = run_toy(**MAIL, defenses=["none", "all-spam"], threats=threat, attacks="exhaustive", samples=20)
    assert "75% ham" not in capsys.readouterr().err
    none, all_spam = cells.itertuples()
    assert (none.n, none.clean_n, none.ca, none.exact) == (12, 48, 100, True)
    assert none.worst_case_by_radius == pytest.approx([100, 200 / 3, 100 / 3])
    assert none.recall_verified == pytest.approx({"spam": 100 / 3})
    assert (all_spam.ca, all_spam.balanced_accuracy) == (25, 50)
    assert (all_spam.recall, all_spam.false_positive_rate) == ({"ham": 0, "spam": 100},) * 2


@pytest.mark.parametrize(
    ("attack", "flag", "column"),
    [
        ("exhaustive:max_queries=3", "query-budget", "out_of_queries"),
        ("exhaustive:max_edits=1", "edit-budget", "out_of_edits"),
    ],
)
def test_a_budget_that_holds_the_survivors_back_is_named_with_its_share(attack, flag, column, run_toy, capsys):
    (cell,) = run_toy(**MAIL, threats="shouting:classes=spam,k=2", attacks=attack).to_dict("records")
    assert (cell["flags"], cell[column], cell["exact"]) == ([flag], 100, False)
    assert f"Flag: {flag} (none under {attack}; 100% of survivors)" in capsys.readouterr().out


FOREIGN = {
    "Spanish": ["La película es demasiado larga y el guion no tiene sentido.", "Me encantó la música del final."],
    "French": ["Le film est beaucoup trop long et le scénario ne tient pas debout.", "Une histoire très simple."],
    "German": ["Der Film ist viel zu lang und die Handlung ergibt keinen Sinn.", "Die Musik war wunderbar."],
    "Chinese": ["这部电影太长了。", "音乐很好听 but 演员看起来很累。"],
}


@pytest.mark.parametrize("language", FOREIGN)
def test_other_languages_are_not_english(language):
    assert not is_english(FOREIGN[language])


def test_text_messages_are_english(shared):
    splits = load_splits(make_dataset(Spec("sms-spam/"), shared), 0)
    spam = [example.text for example in splits.test if splits.classes[example.label] == "spam"]
    assert english_share(spam) > 0.75
    assert all(is_english(spam[start : start + 10]) for start in range(0, len(spam) - 10, 10))


def test_only_an_english_threat_on_other_text_is_flagged(run_toy, tmp_path):
    rows = [{"text": text, "label": label} for text, label in zip(FOREIGN["Spanish"], "ab", strict=True)]
    (tmp_path / "es").mkdir()
    (tmp_path / "es" / "test.json").write_text(json.dumps(rows))
    threats = ["english-shouting", "shouting"]
    cells = run_toy(datasets=[tmp_path / "es", "mailbox"], threats=threats, attacks="exhaustive", plugins=TALLIES)
    assert ["not-english" in flags for flags in cells["flags"]] == [True, False, False, False]


def test_only_the_built_in_tables_are_english(tmp_path):
    (tmp_path / "table.json").write_text('{"larga": ["extensa"]}')
    assert make(bench.ThreatModel, "words:substitutes=wordnet").needs_english()
    assert not make(bench.ThreatModel, f"words:substitutes={tmp_path / 'table.json'}").needs_english()


VICTIM = """
import bench

@bench.register("edited")
class Edited(bench.Victim):
    def predict(self, texts):
        return bench.Prediction.from_logits([[0.5, text.count("{word}")] for text in texts])
"""


def test_an_edited_victim_gets_a_board_of_its_own_by_rerun_and_by_merge(run_toy, tmp_path):
    def run(word, defenses, out):
        (tmp_path / "edited.py").write_text(VICTIM.format(word=word))
        plugins = [TALLIES, tmp_path / "edited.py"]
        run_toy(datasets="mailbox", victims="edited", defenses=defenses, plugins=plugins, samples=4, out=tmp_path / out)

    run("prize", ["none", "lower-case"], "first")
    run("winner", "none", "second")
    merged = bench.results(tmp_path / "first", merge=tmp_path / "second")
    assert [list(board.defense) for _, board in merged.groupby("board", sort=False)] == [
        ["lower-case", "none"],
        ["none"],
    ]
    run("winner", "none", "first")
    rerun = bench.results(tmp_path / "first")
    assert rerun.board.nunique() == 2
    assert rerun.worst_case_gain.isna().all()
    assert rerun.p_value.isna().all()
    assert all("the victim changed between the runs" in note for note in [*merged.board_note, *rerun.board_note])


def test_seeds_of_one_file_get_a_mean_until_the_file_is_edited(run_toy, tmp_path):
    def run(word, seeds):
        rows = [f"{word if number % 2 else 'bad'} film number {number},{number % 2}" for number in range(40)]
        (tmp_path / "one.csv").write_text("\n".join(["text,label", *rows]))
        run_toy(datasets=tmp_path / "one.csv", seeds=seeds)
        return bench.results(tmp_path / "runs")

    first = run("good", [0, 1, 2])
    assert first.sample_id.nunique() == 3
    assert list(first.ca_mean) == [100] * 3
    both = run("plain", [1, 2])
    assert sorted(zip(both.seeds, both.ca, both.ca_mean, strict=True)) == [(2, 50, 50)] * 2 + [(3, 100, 100)] * 3
    assert all("the data changed" in note for note in both.board_note[both.seed > 0])


DEFENSE = """
import bench

@bench.register("revised")
class Revised(bench.Defense):
    def rewrite(self, texts, seeds):
        return [text.{method}() for text in texts]
"""


def test_merging_keeps_both_versions_of_an_edited_defense(run_toy, tmp_path):
    for method in ("strip", "lower"):
        (tmp_path / "revised.py").write_text(DEFENSE.format(method=method))
        mail = MAIL | {"plugins": [TALLIES, tmp_path / "revised.py"], "threats": "shouting:classes=spam,k=3"}
        run_toy(**mail, defenses=["none", "revised"], attacks="exhaustive", samples=3, out=tmp_path / method)
    cells = bench.results(tmp_path / "strip", merge=tmp_path / "lower")
    assert list(zip(cells.defense, cells.worst_case, strict=True)) == [("none", 0), ("revised", 0), ("revised", 100)]
    assert all("revised changed between the runs" in note for note in cells.board_note)
    assert bench.report(tmp_path / "strip", merge=tmp_path / "lower") == bench.report(tmp_path / "strip")
    assert "revised changed between the runs" in bench.render(tmp_path / "strip", merge=tmp_path / "lower")


SOURCE = """
import bench

@bench.register("append")
class Append(bench.Attack):
    def search(self, target):
        yield bench.Proposal([word.becomes(word.text + " {word}" * 5) for word in target.text.words[-1:]])
"""


def test_transfer_changes_with_the_attack_that_it_replays(run_toy, tmp_path):
    def run(word, defense):
        (tmp_path / "append.py").write_text(SOURCE.format(word=word))
        plugins = [TALLIES, tmp_path / "append.py"]
        run_toy(defenses=defense, attacks="transfer:sources=append", plugins=plugins, samples=4)
        return bench.results(tmp_path / "runs")

    run("bad", "none")
    apart = run("film", "lower-case")
    assert apart.board.nunique() == 2
    assert all("transfer:sources=append changed between the runs" in note for note in apart.board_note)
    assert run("film", "none").board.nunique() == 1
