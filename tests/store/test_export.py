import gzip
import json

import pytest

import bench
from bench import InputError
from bench.api.views import write_export
from tests.support import parry

MATRIX = {"defenses": ["none", "noisy", "brittle", "amda"], "attacks": ["swap-1:search=worst", "swap-2"], "audit": True}


@pytest.fixture
def export(run_toy, tmp_path):
    run_toy(defenses=["none", "noisy"], export=tmp_path / "shared" / "toy.json")
    return tmp_path / "shared" / "toy.json"


def outcomes(export):
    return export.with_suffix(".outcomes.jsonl.gz")


def test_an_export_gives_the_folders_ranks_tests_and_report_and_quotes_no_text(run_toy, tmp_path):
    path, out = tmp_path / "toy.json", tmp_path / "runs"
    cells = run_toy(**MATRIX, export=path)
    assert set(cells.status) == {"done", "failed", "inapplicable"}
    assert bench.results(path).drop(columns="reason").equals(cells.drop(columns="reason"))
    assert path.read_text() == bench.render(path, "json")
    assert sorted(bench.report(path)) == sorted(bench.report(out))
    assert set(cells.versions[0]) == {"parrybench", "torch", "transformers"}
    shared, own = (list(bench.examples(place, defenses="noisy", attacks="swap-2")) for place in (path, out))
    assert "text" not in shared[0]
    assert all(few.items() <= whole.items() for few, whole in zip(shared, own, strict=True))
    written = path.read_text() + gzip.decompress(outcomes(path).read_bytes()).decode() + bench.render(path)
    assert [word for word in ("zebra", "awful", "movie") if word in written] == []


def test_it_holds_only_that_runs_cells_and_ranks_with_a_later_run(run_toy, tmp_path):
    run_toy(defenses="spellcheck")
    run_toy(defenses=["none", "noisy"], export=tmp_path / "toy.json")
    assert list(bench.results(tmp_path / "toy.json").defense) == ["none", "noisy"]
    run_toy(defenses="spellcheck", out=tmp_path / "mine")
    merged, whole = bench.results(tmp_path / "mine", merge=tmp_path / "toy.json"), bench.results(tmp_path / "runs")
    compared = ["defense", "rank", "rank_best", "rank_worst", "worst_case_gain", "p_value"]
    assert merged.sort_values("defense", ignore_index=True)[compared].equals(whole[compared])


def test_one_run_joins_an_export_on_a_smaller_sample(run_toy, tmp_path, capsys):
    run_toy(defenses=["none", "noisy"], samples=20, export=tmp_path / "toy.json")
    run_toy(defenses=["none", "noisy", "spellcheck"], samples=8, out=tmp_path / "whole")
    mine = {"defenses": "spellcheck", "samples": 8, "out": tmp_path / "mine", "export": tmp_path / "mine.json"}
    joined = run_toy(**mine, merge=tmp_path / "toy.json", quiet=False)
    compared = ["defense", "rank", "rank_best", "rank_worst", "worst_case_gain", "p_value", "compared_n"]
    whole = bench.results(tmp_path / "whole").query("defense == 'spellcheck'").reset_index()
    assert joined[compared].equals(whole[compared])
    assert "noisy" in capsys.readouterr().out
    assert "noisy" in (tmp_path / "mine" / "leaderboard" / "index.html").read_text()
    assert (tmp_path / "mine.json").read_text() == bench.render(tmp_path / "mine", "json")


def test_the_leaderboard_command_adds_a_folders_chosen_cells_to_an_export(run_toy, export, tmp_path):
    run_toy(defenses=["spellcheck", "unicode"], out=tmp_path / "mine")
    chosen = ["--defense", "none", "--defense", "noisy", "--defense", "spellcheck"]
    parry("leaderboard", "--out", export, "--merge", tmp_path / "mine", *chosen, "--format", "md", "--export", export)
    whole = tmp_path / "whole.json"
    run_toy(defenses=["none", "noisy", "spellcheck"], export=whole)
    compared = ["defense", "rank", "worst_case", "worst_case_gain", "p_value", "qc"]
    assert bench.results(export)[compared].equals(bench.results(whole)[compared])
    assert export.read_text() == bench.render(export, "json")
    assert outcomes(export).read_bytes() == outcomes(whole).read_bytes()


def test_two_results_of_the_same_names_are_not_put_in_one_export(export, tmp_path):
    other = tmp_path / "other.json"
    cells = json.loads(export.read_text())
    cells[1]["signatures"]["defense"] = "edited"
    other.write_text(json.dumps(cells))
    outcomes(other).write_bytes(outcomes(export).read_bytes())
    before = export.read_bytes(), outcomes(export).read_bytes()
    with pytest.raises(InputError, match=r"Two results of noisy .* Export them apart"):
        write_export(export, export, other)
    assert (export.read_bytes(), outcomes(export).read_bytes()) == before


def test_a_missing_export_to_merge_stops_the_run_before_it_begins(run_toy, tmp_path):
    with pytest.raises(InputError, match="There is no file"):
        run_toy(merge=tmp_path / "absent.json")
    assert not list(tmp_path.iterdir())


def test_the_command_draws_its_page_beside_it(export):
    page = export.with_name("toy-leaderboard") / "index.html"
    assert parry("leaderboard", "--out", export).stdout.strip() == str(page)
    assert "noisy" in page.read_text()


@pytest.mark.parametrize(
    ("name", "message"),
    [("mine.json", "not an earlier export"), ("toy.csv", r"ends in \.json"), ("mine.json/toy.json", "Cannot write")],
)
def test_a_bad_target_stops_the_run_and_loses_nothing(name, message, run_toy, tmp_path):
    (tmp_path / "mine.json").write_text("[1]")
    with pytest.raises(InputError, match=message):
        run_toy(export=tmp_path / name)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("mine.json", "[1]")]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "format version 99"),
        ({"paa_verified": 1.5}, "does not match"),
        ({"defense": "other"}, "does not match"),
        ({"n": 0}, "does not match"),
        ({"status": "great"}, r"damaged \(status"),
    ],
)
def test_changed_cells_are_refused(change, message, export):
    export.write_text(json.dumps([cell | change for cell in json.loads(export.read_text())]))
    with pytest.raises(InputError, match=message):
        bench.results(export)


@pytest.mark.parametrize("change", [{"id": [1]}, {"classes": []}, {"outcome": None}, "rejected labels"])
def test_changed_outcomes_are_refused(change, export):
    stored = map(json.loads, gzip.decompress(outcomes(export).read_bytes()).splitlines())
    lines = [json.dumps(s | (change if isinstance(change, dict) else {"label": [-1] * len(s["id"])})) for s in stored]
    outcomes(export).write_bytes(gzip.compress("\n".join(lines).encode()))
    with pytest.raises(InputError, match="damaged"):
        bench.results(export)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_cells_that_windows_saved_again_read_the_same(encoding, export):
    before = bench.render(export, "json")
    export.write_text(before, encoding=encoding, newline="\r\n")
    assert bench.render(export, "json") == before


def test_a_missing_file_is_named(export):
    outcomes(export).unlink()
    with pytest.raises(InputError, match=r"no toy\.outcomes\.jsonl\.gz beside it"):
        bench.results(export)
    with pytest.raises(InputError, match="There is no file"):
        bench.results(export.with_name("other.json"))
