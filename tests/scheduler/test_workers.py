"""A job's failure stays its own, and a run keeps to what its machine and its caller allow."""

import errno
import logging
import os
import random
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

import bench
from bench import InputError
from bench.scheduler.hardware import choose_hardware
from bench.store.job import JobFolder
from tests.support import FRAGILE, TOY, has_ended, wait_for

UNRULY = FRAGILE.with_name("unruly.py")


def test_a_dead_worker_is_noticed_while_its_child_lives_and_the_child_is_ended(run_toy, tmp_path, monkeypatch):
    monkeypatch.setenv("CHILD", str(tmp_path / "child"))
    (reason,) = run_toy(defenses="forks", plugins=UNRULY, workers=1).reason
    assert reason.endswith("its worker died with status 3")
    child = int((tmp_path / "child").read_text())
    assert wait_for(lambda: not psutil.pid_exists(child) or has_ended(psutil.Process(child)))


def test_a_plug_in_that_exits_fails_with_its_own_message(run_toy):
    cells = run_toy(defenses=["exits", "none"], plugins=UNRULY)
    assert list(cells.status) == ["failed", "done"]
    assert "SystemExit: no API key (unruly.py" in cells.reason[0]


def test_a_worker_is_replaced_after_a_failure(run_toy):
    cells = run_toy(defenses=["spoils", "needs-room"], plugins=UNRULY, workers=1)
    assert list(cells.status) == ["failed", "done"]


def test_a_failure_of_the_similarity_model_empties_only_its_column(run_toy, toy_data, tmp_path, monkeypatch, capsys):
    def fail(*arguments):
        raise RuntimeError("out of memory")

    monkeypatch.setattr("bench.execution.attacking.consult", fail)
    matrix = toy_data.with_name("similar.yaml")
    matrix.write_text(toy_data.with_name("toy.yaml").read_text().replace("similarity: false", "similarity: true"))
    (cell,) = run_toy(matrix).itertuples()
    assert (cell.status, np.isnan(cell.similarity), cell.asr > 0) == ("done", True, True)
    assert "out of memory" in capsys.readouterr().err


def process_state():
    import transformers

    generators = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    levels = [logging.getLogger(name).level for name in ("", "bench", "transformers", "mlflow", "alembic")]
    return generators, dict(os.environ), levels, transformers.logging.is_progress_bar_enabled()


def test_a_run_in_the_callers_process_leaves_it_as_it_was(run_toy, tmp_path):
    import mlflow  # noqa: F401 (importing it sets its logger's level)
    import transformers

    transformers.logging.set_verbosity_warning()
    transformers.logging.enable_progress_bar()
    before = process_state()
    run_toy(victims="bert-tiny:epochs=1", defenses="meddles", plugins=UNRULY, samples=1)
    bench.load("meddles", out=tmp_path / "runs")
    bench.sync(tmp_path / "runs")
    assert process_state() == before


@pytest.mark.parametrize(("setting", "threads"), [("1", 1), (" 3,1", 3), ("64", 8), ("", 8), ("0", 8), ("many", 8)])
def test_omp_num_threads_limits_each_workers_threads(setting, threads, monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 16)
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert choose_hardware("cpu", 2).threads == threads


def test_the_last_attack_is_lent_an_idle_workers_core(run_toy, tmp_path, monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    run_toy(plugins=[TOY, UNRULY], attacks="counts-threads", samples=2, workers=2)
    assert {record["adversarial"].split()[1] for record in bench.examples(tmp_path / "runs")} == {"2"}


def test_a_containers_quota_limits_the_workers(monkeypatch):
    monkeypatch.setattr("joblib.externals.loky.backend.context._cpu_count_cgroup", lambda cores: 1)
    hardware = choose_hardware("cpu", None)
    assert (hardware.devices, hardware.threads) == (("cpu",), 1)


def test_a_result_that_nfs_hides_at_first_is_looked_for_again(run_toy, monkeypatch):
    result, finish, hidden = JobFolder.result, JobFolder.finish, {}

    def finish_elsewhere(self, *arguments):
        finish(self, *arguments)
        hidden[self.path] = 2

    def stale_result(self):
        hidden[self.path] = hidden.get(self.path, 0) - 1
        return None if hidden[self.path] >= 0 else result(self)

    monkeypatch.setattr(JobFolder, "finish", finish_elsewhere)
    monkeypatch.setattr(JobFolder, "result", stale_result)
    assert list(run_toy().status) == ["done"]


def test_a_read_only_folder_is_named_with_a_remedy(run_toy, tmp_path, monkeypatch):
    from bench.api.views import write_leaderboard

    def refuse(*arguments, **keywords):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    run_toy()
    monkeypatch.setattr(Path, "mkdir", refuse)  # permissions would not stop root
    with pytest.raises(InputError, match=r"leaderboard: Read-only file system.*--format md"):
        write_leaderboard(tmp_path / "runs")
    assert "| Undefended" in bench.render(tmp_path / "runs", "md")


@pytest.mark.parametrize("which", [0, 1])
def test_missing_records_are_named_and_the_next_run_restores_them(which, run_toy, tmp_path):
    out = tmp_path / "runs"
    run_toy()
    report = bench.report(out)
    sorted(out.glob("jobs/*/records.jsonl"))[which].unlink()
    for read in (bench.report, bench.examples):
        with pytest.raises(InputError, match=r"records\.jsonl is missing\. Run its matrix again"):
            read(out)
    run_toy()
    assert bench.report(out).splitlines()[:8] == report.splitlines()[:8]


def test_a_damaged_header_is_mended_as_its_message_says(run_toy, tmp_path):
    out = tmp_path / "runs"
    run_toy(defenses=["none", "noisy"])
    done = {path: path.stat().st_mtime_ns for path in out.glob("jobs/*/job.json")}
    (out / "format.json").write_text('{"format_ver')
    with pytest.raises(InputError, match=r"format\.json is damaged\. Delete it and run"):
        bench.results(out)
    (out / "format.json").unlink()
    run_toy()
    assert len(bench.results(out)) == 2
    assert {path: path.stat().st_mtime_ns for path in done} == done


def test_the_files_that_macos_adds_to_a_copy_are_ignored(run_toy, tmp_path):
    out = tmp_path / "runs"
    run_toy()
    records = list(bench.examples(out))
    for path in list(out.rglob("*")):
        path.with_name(f"._{path.name}").write_bytes(b"\x00\x05\x16\x07Mac OS X")
    assert list(run_toy().status) == ["done"]
    assert (list(bench.examples(out)), len(bench.results(out))) == (records, 1)
