"""From a matrix to cells and jobs. Everything that can be wrong with the input is found here, before any training."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from bench.core.attack import Attack
from bench.core.defense import Defense
from bench.core.errors import InputError
from bench.core.hashing import digest
from bench.core.plugins import load_plugin
from bench.core.source import refresh_versions
from bench.core.spec import Spec, parse_spec
from bench.core.stage import TrainVictim
from bench.core.threat import BallThreat, ThreatModel
from bench.core.victim import Victim
from bench.evaluation.cell import BASELINE, FORMAT_VERSION, Cell, CellName, Completion, Setup, Signatures, Split
from bench.evaluation.pipeline import is_randomized
from bench.planning import describing
from bench.planning.auditing import audit_cells
from bench.planning.components import ComponentCache
from bench.planning.inputs import InputCache
from bench.planning.job_graph import JobGraph
from bench.planning.jobs import AttackJob, Data, Plan, PlannedCell
from bench.planning.matrix import CellSpec, Matrix


def plan_matrix(matrix: Matrix, audit: bool = False) -> Plan:
    """Load the matrix's plug-ins and plan its cells, with the audit's if `audit` is set."""
    for plugin in matrix.plugins:
        load_plugin(plugin)
    refresh_versions()
    planner = Planner()
    specs = list(matrix.cells())
    plan = planner.plan(specs)
    return planner.plan([*specs, *audit_cells(plan)]) if audit else plan


class Planner:
    """Plans cells. Those that it plans share their components and jobs."""

    def __init__(self, inputs: InputCache | None = None) -> None:
        self._inputs = inputs or InputCache()
        self._components = ComponentCache(self._inputs)
        self._graph = JobGraph(self._inputs, self._components)
        self._notes: dict[tuple[str, Split], str] = {}
        self._warnings: dict[tuple[str, Split], str | None] = {}

    def plan(self, specs: Iterable[CellSpec]) -> Plan:
        """The cells, each once, and their jobs. Raises `InputError` for whatever could not run."""
        cells: dict[str, PlannedCell] = {}
        for spec in specs:
            planned = self._plan_cell(spec)
            cells.setdefault(planned.cell.name.id, planned)
        warnings = [warning for warning in dict.fromkeys(self._warnings.values()) if warning]
        return Plan(list(cells.values()), self._graph.jobs, list(self._notes.values()), warnings)

    def _plan_cell(self, spec: CellSpec) -> PlannedCell:
        data = self._inputs.data(spec)
        victim = self._components.make(Victim, spec.victim, data.setting)
        threat = self._graph.threat_of(spec)
        # A defense is not told the threat, so one trained defense serves them all.
        setting = replace(data.setting, chosen_victim=victim)
        defenses = [self._components.make(Defense, part, setting, depth) for depth, part in enumerate(spec.defense)]
        attack = self._components.make(Attack, spec.attack, replace(setting, chosen_threat=threat))
        for front in defenses[:-1]:
            _check_stackable(front)

        name = CellName(
            dataset=data.source.label,
            victim=victim.label,
            defense="@".join(defense.label for defense in defenses),
            attack=attack.label,
            seed=spec.seed,
            sample_id=self._graph.attacked_sample(spec).id,
            threat=threat.label,
            split=spec.split,
        )
        setup = self._setup(spec, defenses, attack)
        credit = describing.credit(defenses, attack)
        for method in (*defenses, attack):
            if reason := method.inapplicable():
                completion = Completion(status="inapplicable", reason=reason)
                return PlannedCell(Cell(name=name, setup=setup, completion=completion, credit=credit), spec)

        self._note_data(data, spec.split, threat, setup.n)
        self._warnings |= {(warning, spec.split): warning for warning in victim.plan_warnings()}
        sources = self._add_source_jobs(spec, attack)
        layers = self._graph.add_stack(spec, defenses)
        baseline = self._add_on_baseline(spec, attack) if _needs_baseline(name, defenses, attack) else None
        clean_job = self._graph.add_clean_job(spec, layers)
        attack_job = self._graph.add_attack_job(spec, layers, attack, sources, baseline)
        jobs = list(dict.fromkeys([*clean_job.with_needs(), *attack_job.with_needs()]))
        measured = {
            "stand_ins": describing.stand_ins(clean_job, attack, jobs, self._inputs),
            "clean_n": len(clean_job.examples),
            "signatures": self._signatures(spec, defenses, attack, sources),
        }
        cell = Cell(
            name=name,
            setup=setup.model_copy(update=measured),
            completion=Completion(status="planned"),
            role=describing.attack_role(attack, [job.attack for job in sources]),
            credit=credit,
            provenance=describing.provenance(self._graph.defense_key(layers), clean_job, attack_job, layers),
        )
        return PlannedCell(cell, spec, jobs)

    def _setup(self, spec: CellSpec, defenses: Sequence[Defense], attack: Attack) -> Setup:
        threat = attack.setting.threat
        examples = self._graph.attacked_sample(spec).examples
        options = {
            "dataset": self._inputs.data(spec).source.options.plain(),
            "victim": attack.setting.victim.options.plain(),
            "defense": describing.stack_options(defenses),
            "attack": attack.options.plain(),
            "threat": threat.options.plain(),
        }
        return Setup(
            format_version=FORMAT_VERSION,
            verdict="fair",
            options=options,
            n=len(examples),
            example_ids=[example.id for example in examples],
            radius=threat.options.k if isinstance(threat, BallThreat) else None,
        )

    def _signatures(
        self, spec: CellSpec, defenses: Sequence[Defense], attack: Attack, sources: Sequence[AttackJob]
    ) -> Signatures:
        signature = self._components.signature
        attack_signature = signature(attack)
        if sources:  # an attack that replays others changes when they do
            attack_signature = digest([attack_signature, *(signature(job.attack) for job in sources)])
        return Signatures(
            data=self._inputs.data_signature(spec),
            data_at_seed_0=self._inputs.data_signature(replace(spec, seed=0)),
            victim=signature(attack.setting.victim),
            threat=self._components.threat_signature(attack.setting.threat),
            defense=digest([signature(defense) for defense in defenses]),
            attack=attack_signature,
        )

    def _note_data(self, data: Data, split: Split, threat: ThreatModel, attacked: int) -> None:
        key = data.source.label, split
        if key not in self._notes:
            self._notes[key] = describing.describe_data(data, split, attacked)
            self._warnings |= {(warning, split): warning for warning in data.splits.warnings}
        if key not in self._warnings and threat.options.classes is None:
            self._warnings[key] = describing.imbalance_warning(data, split)

    def _add_source_jobs(self, spec: CellSpec, attack: Attack) -> list[AttackJob]:
        """The attacks on the undefended victim that `attack` replays."""
        jobs = []
        for source_spec in map(parse_spec, attack.source_attacks()):
            source = self._components.make(Attack, source_spec, attack.setting)
            problem = source.inapplicable()
            if not problem and source.source_attacks():
                problem = "it has sources of its own"
            if problem:
                raise InputError(f"{attack.name} cannot start from {source_spec}: {problem}. Name another source.")
            jobs.append(self._add_on_baseline(replace(spec, attack=source_spec), source))
        return jobs

    def _add_on_baseline(self, spec: CellSpec, attack: Attack) -> AttackJob:
        """An attack on the undefended victim. It is the job of the baseline's own cell, if the matrix has that."""
        baseline = self._components.make(Defense, Spec(BASELINE), replace(attack.setting, chosen_threat=None))
        baseline_spec = replace(spec, defense=(Spec(BASELINE),))
        return self._graph.add_attack_job(baseline_spec, self._graph.add_stack(baseline_spec, [baseline]), attack)


def _needs_baseline(name: CellName, defenses: Sequence[Defense], attack: Attack) -> bool:
    """The fair verdict replays the undefended victim's hits on a randomised defense. Some attacks ask for them too."""
    if name.defense == BASELINE or attack.source_attacks():
        return False
    return attack.uses_baseline() or is_randomized(defenses)


def _check_stackable(defense: Defense) -> None:
    retrains = not isinstance(defense.stages().get("victim", TrainVictim()), TrainVictim)
    if defense.defines("predict") or retrains or not defense.defines("rewrite"):
        raise InputError(
            f"{defense.name} cannot stand in front of another defense: only one that does nothing but `rewrite` the "
            "text can. Put it last in the stack."
        )
