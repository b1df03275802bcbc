"""The copy of the results in MLflow: a run for each trained defense, and under it a run for each cell."""

import json
import logging
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any
from urllib.parse import quote

from bench.core.hashing import digest
from bench.evaluation.cell import StoredCell
from bench.store.folder import Results, cell_id

EXPERIMENT = "parrybench"
_CELL_METRICS = (
    "ca paa asr qc mr paa_verified worst_case rank mr_positional similarity sample_ca rejection_rate errors n "
    "train_seconds attack_seconds ms_per_query"
).split()
_BATCH, _LONGEST_VALUE = 100, 5000


def tracking_uri(results: Results) -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{quote(results.path.as_posix(), safe='/: ')}/mlflow.db"


def quiet_environment() -> dict[str, str]:
    """Settings for MLflow that the user's own override: no telemetry, and no long wait for a server that is down."""
    wanted = {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
        "MLFLOW_DISABLE_AGENT_HINT": "1",
    }
    return {key: os.environ.get(key, value) for key, value in wanted.items()}


@dataclass
class _Run:
    """What a run should hold. Runs of equal `identity` have equal params and the same set of metrics."""

    identity: str
    name: str
    params: dict[str, str]
    tags: dict[str, str]
    metrics: dict[str, float] = field(default_factory=dict)
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    failed: bool = False


def _key(text: str) -> str:
    """MLflow allows few characters in a key, and none that looks like a path out of a folder."""
    return re.sub(r"[^\w\-./ ]|\.{2,}|/{2,}|^[./]|/$|(?<=/)\.", "_", text, flags=re.ASCII)[:250]


def _params(cell: StoredCell, kinds: tuple[str, ...]) -> dict[str, str]:
    params = {kind: getattr(cell, kind) for kind in kinds} | {"seed": str(cell.seed)}
    for kind in kinds:
        for key, value in cell.options.get(kind, {}).items():
            params[_key(f"{kind}.{key}")] = value if isinstance(value, str) else json.dumps(value)
    return params


def _defense_run(results: Results, cell: StoredCell) -> _Run:
    curves: dict[str, list[tuple[int, float]]] = {}
    for stage, key in cell.stages.items():
        result = results.job(key).result()
        curves |= {_key(f"{stage}/{name}"): points for name, points in (result.curves if result else {}).items()}
    params = _params(cell, ("dataset", "victim", "defense"))
    return _Run(
        identity=digest([params, cell.defense_key, cell.train_seconds is None]),
        name=f"{cell.defense} · {cell.victim} · {cell.dataset} · seed {cell.seed}",
        params=params,
        tags={"parry.kind": "defense"},
        metrics={} if cell.train_seconds is None else {"train_seconds": cell.train_seconds},
        curves=curves,
        failed=cell.train_seconds is None,
    )


def _cell_run(cell: StoredCell, parent: str) -> _Run:
    metrics = {name: getattr(cell, name) for name in _CELL_METRICS if getattr(cell, name) is not None}
    metrics |= {_key(name): value for name, value in cell.measures.items()}
    tags = {"mlflow.parentRunId": parent, "parry.kind": "cell", "parry.status": cell.status}
    notes = {"flags": "; ".join(cell.flags), "stand_ins": "; ".join(cell.stand_ins), "reason": cell.reason}
    return _Run(
        # MLflow can change no param and remove no metric, so a cell that differs in either is a new run.
        identity=digest([cell_id(cell), cell.clean_key, cell.attack_key, cell.status, parent, sorted(metrics)]),
        name=f"{cell.defense} vs {cell.attack}",
        params=_params(cell, ("dataset", "victim", "defense", "attack")) | {"sample_id": cell.sample_id},
        tags=tags | {f"parry.{key}": value for key, value in notes.items() if value},
        metrics=metrics,
        failed=cell.status == "failed",
    )


class Tracker:
    """Brings MLflow into line with a results folder. Runs that it did not make are never touched."""

    def __init__(self, results: Results) -> None:
        os.environ.update(quiet_environment())
        import mlflow

        logging.getLogger("mlflow").setLevel(logging.ERROR)
        logging.getLogger("alembic").setLevel(logging.ERROR)
        self._results, self._folder = results, results.id
        self._client = mlflow.MlflowClient(tracking_uri(results))
        self.experiment = self._experiment()
        self.written = 0

    def _experiment(self) -> str:
        found = self._client.get_experiment_by_name(EXPERIMENT)
        if found is not None:
            if found.lifecycle_stage == "deleted":
                self._client.restore_experiment(found.experiment_id)
            return str(found.experiment_id)
        local = None if os.environ.get("MLFLOW_TRACKING_URI") else (self._results.path / "mlflow-artifacts").as_uri()
        # Without this tag the UI opens the experiment on a page for generative models, which shows no runs.
        return str(
            self._client.create_experiment(EXPERIMENT, local, {"mlflow.experimentKind": "custom_model_development"})
        )

    def _existing(self) -> Iterator[Any]:
        token = None
        while True:
            page = self._client.search_runs(
                [self.experiment], f"tags.`parry.folder` = '{self._folder}'", page_token=token
            )
            yield from page
            if not (token := page.token):
                return

    def sync(self) -> None:
        unclaimed = {run.data.tags.get("parry.id"): run for run in self._existing()}
        families: dict[str, list[StoredCell]] = defaultdict(list)
        for cell in self._results.cells():
            if cell.status != "inapplicable":
                owner = [
                    cell.dataset,
                    cell.victim,
                    cell.defense,
                    cell.seed,
                    cell.defense_key,
                    cell.train_seconds is None,
                ]
                families[digest(owner)].append(cell)
        for cells in families.values():
            parent = self._write(_defense_run(self._results, cells[0]), unclaimed)
            for cell in cells:
                self._write(_cell_run(cell, parent), unclaimed)
        # What is left was replaced, as by an edited plug-in. MLflow can restore a deleted run.
        for run in unclaimed.values():
            self._client.delete_run(run.info.run_id)

    def _write(self, run: _Run, unclaimed: dict[str, Any]) -> str:
        from mlflow.entities import Metric, Param, RunTag

        state = digest([run.metrics, run.tags])
        found = unclaimed.pop(run.identity, None)
        if found is None:
            tags = {"parry.folder": self._folder, "parry.id": run.identity} | _short(run.tags)
            found = self._client.create_run(self.experiment, tags=tags, run_name=run.name[:250])
        run_id = str(found.info.run_id)
        if found.data.tags.get("parry.state") == state:
            return run_id
        now = int(1000 * time.time())
        params = iter([Param(key, value) for key, value in _short(run.params).items()])
        while batch := list(islice(params, _BATCH)):
            self._client.log_batch(run_id, params=batch)
        metrics = [
            Metric(key, value, now, 0) for key, value in run.metrics.items() if found.data.metrics.get(key) != value
        ]
        for key, points in run.curves.items():
            # With the run's own start as their time, points that are written again are not doubled.
            metrics += [Metric(key, value, found.info.start_time, step) for step, value in points]
        for start in range(0, len(metrics), 5 * _BATCH):
            self._client.log_batch(run_id, metrics=metrics[start : start + 5 * _BATCH])
        self._client.set_terminated(run_id, "FAILED" if run.failed else "FINISHED")
        # The state goes last: a run that lacks it is completed by the next sync.
        self._client.log_batch(
            run_id, tags=[RunTag(*tag) for tag in (_short(run.tags) | {"parry.state": state}).items()]
        )
        self.written += 1
        return run_id


def _short(values: Mapping[str, str]) -> dict[str, str]:
    return {key: value[:_LONGEST_VALUE] for key, value in values.items()}


def sync(results: Results) -> Tracker:
    """Write what MLflow lacks. Only one process at a time does so."""
    with results.lock("mlflow"):
        tracker = Tracker(results)
        tracker.sync()
    return tracker
