"""The context that components get inside a job."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from bench.core.component import Setting
from bench.core.dataset import Example
from bench.core.defense import Defense
from bench.core.hashing import derive_seed
from bench.core.record import ExampleRecord
from bench.core.stage import Context
from bench.core.victim import Victim
from bench.evaluation.engine import HelperMemory, run_attack
from bench.evaluation.pipeline import Pipeline
from bench.scheduler.jobs import Job, StageJob
from bench.store.folder import Results
from bench.store.outputs import SavedOutputs

Report = Callable[[float], None]


class JobContext(Context):
    def __init__(
        self,
        job: Job,
        setting: Setting,
        stages: Mapping[str, StageJob],
        results: Results,
        device: str,
        report: Report,
        memory: HelperMemory | None = None,
    ) -> None:
        self.setting, self.seed, self.device = setting, job.spec.seed, device
        self._job, self._folder, self._report, self._memory = job, results.job(job.key), report, memory
        self.saved = {
            name: SavedOutputs(results.job(stage.key).path, partial(self._restore, stage.victim))
            for name, stage in stages.items()
        }
        self.curves: dict[str, dict[int, float]] = {}
        self._loaded: set[str] = set()
        if isinstance(job, StageJob):
            for name, step, value in self._folder.logged():
                self.curves.setdefault(name, {})[step] = value

    @property
    def train(self) -> Sequence[Example]:
        return self._job.data.splits.train

    @property
    def validation(self) -> Sequence[Example]:
        return self._job.data.splits.validation

    def new_victim(self) -> Victim:
        import torch

        torch.manual_seed(derive_seed("victim", self.seed))
        victim = self._like(self.setting.victim, self.setting.victim.options.plain())
        victim.create(self)
        return victim

    def _like(self, model: Victim, options: Mapping[str, Any]) -> Victim:
        return type(model).make(replace(self.setting, chosen_victim=None), options)

    def _restore(self, model: Victim, options: Mapping[str, Any], value: Any, tensors: Mapping[str, Any]) -> Victim:
        victim = self._like(model, options)
        victim.restore(self, value, tensors)
        return victim

    def attack(self, attack: str, victim: Victim, examples: Sequence[Example]) -> list[ExampleRecord]:
        declared = self._job.attacks if isinstance(self._job, StageJob) else {}
        if attack not in declared:
            raise ValueError(f"{attack!r} must be listed by the stage's `attacks` method, so that it can be planned")
        if attack not in self._loaded:
            declared[attack].load(self)
            self._loaded.add(attack)
        bare = Defense.make(self.setting)
        bare.victim = victim
        with victim.frozen():
            records = {
                r.id: r for r in run_attack(declared[attack], Pipeline([bare]), examples, self.seed, self._memory)
            }
        for record in records.values():
            if record.error:
                raise RuntimeError(f"{attack} failed on example {record.id}: {record.error}")
        return [records[example.id] for example in examples]

    def log(self, step: int, **values: float) -> None:
        for name, value in values.items():
            self.curves.setdefault(name, {})[int(step)] = float(value)
            self._folder.log(name, int(step), float(value))

    def progress(self, done: float, total: float) -> None:
        self._report(done / total if total else 1)

    def scratch(self) -> Path | None:
        return self._folder.scratch if isinstance(self._job, StageJob) else None
