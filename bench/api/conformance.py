"""`parry check`: does a defense keep the rules that the engine relies on?"""

import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

from bench.api.classifier import restore
from bench.core.dataset import Example, Splits
from bench.core.defense import Defense
from bench.core.errors import PLUGIN_ERRORS, InputError, format_with_location
from bench.core.hashing import seed_series
from bench.core.pairs import PAIR_SEPARATOR, join_pair, split_pair
from bench.core.plugins import load_plugin
from bench.core.prediction import Prediction, alike
from bench.core.process_state import restoring_process_state
from bench.core.reading import Reading
from bench.core.registry import registered
from bench.core.source import is_built_in
from bench.core.spec import Spec
from bench.datasets.sampling import sample
from bench.evaluation.pipeline import Pipeline
from bench.evaluation.unseen import unseen_texts
from bench.execution.context import load_pipeline
from bench.execution.execute import execute
from bench.planning.inputs import InputCache
from bench.planning.jobs import CleanJob, StageJob, fetch_resources
from bench.planning.matrix import CellSpec, Matrix, plugin_names
from bench.planning.planner import Planner
from bench.scheduler.hardware import check_request, choose_hardware
from bench.store.folder import Results

SPLIT_SIZES = {"train": 256, "validation": 32, "test": 16}  # rows, enough to train in seconds
AWKWARD_TEXTS = ["", "good", "Déjà vu 🙂 <br /> it's [UNK] !!!", "a long and winding story " * 200]
OTHER_SEED_SETS = 4  # tried in the search for undeclared randomness
REPEAT_TOLERANCE = 1e-7  # between the probabilities of two equal calls
MAX_UNSEEN_REJECTED = 0.5  # of the unseen texts; ours, and lenient, since the defense is barely trained
DEFAULT_VICTIM = "bert-tiny:epochs=2,learning_rate=1e-3"


@dataclass(frozen=True)
class Finding:
    """One check of one defense. `problem` is None if it passed."""

    defense: str
    check: str
    problem: str | None


@restoring_process_state()
def check(
    defenses: str | Sequence[str] | None = None,
    *,
    plugins: str | Path | Sequence[str | Path] = (),
    dataset: str = "mr",
    victim: str | None = None,
    device: str = "auto",
    report: Callable[[Finding], None] = lambda finding: None,
) -> list[Finding]:
    """Train defenses on a few hundred rows in a temporary folder, and test that they keep the engine's rules.

    Args:
        defenses: The defenses to test. By default all that the plug-ins register.
        plugins: Files or modules that register your own classes.
        dataset: The data set whose rows are used.
        victim: The victim. By default a briefly trained `bert-tiny`.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        report: Called with each finding as soon as it is made.

    Returns:
        One finding for each check of each defense, with the fields `defense`, `check` and `problem`. `problem` is
        None if the check passed.

    Raises:
        InputError: If there is no defense to check, or one does not apply to the victim.
    """
    check_request(device, None)
    for plugin in plugin_names(plugins):
        load_plugin(plugin)
    defenses = defenses or [name for name, cls in registered(Defense.kind).items() if not is_built_in(cls)]
    if not defenses:
        raise InputError("There is no defense to check. Give --plugin FILE, or --defense NAME.")
    lists = {"datasets": [dataset], "victims": [victim or DEFAULT_VICTIM], "defenses": defenses, "attacks": ["swap-1"]}
    specs = list(Matrix.from_values({**lists, "similarity": False}).cells())
    findings = []
    with tempfile.TemporaryDirectory() as scratch:
        _write_small_dataset(specs[0], Path(scratch, "data"))
        specs = [replace(spec, dataset=Spec("data"), folder=Path(scratch)) for spec in specs]
        inputs = InputCache()
        plan = Planner(inputs).plan(specs)
        for planned in plan.cells:
            if not planned.cell.is_applicable:
                raise InputError(f"{planned.cell.completion.reason}. Choose another with --victim.")
        fetch_resources(plan.jobs.values())
        results = Results(Path(scratch, "runs"))
        results.create()
        for spec in specs:
            for finding in _check_defense(spec, inputs, results, choose_hardware(device, 1).devices[0]):
                report(finding)
                findings.append(finding)
    return findings


def _write_small_dataset(spec: CellSpec, folder: Path) -> None:
    splits = InputCache().data(spec).splits
    folder.mkdir()
    (folder / "labels.txt").write_text("\n".join(splits.classes), encoding="utf-8")
    for name, size in SPLIT_SIZES.items():
        examples = sample(getattr(splits, name), size, seed=0)
        if examples:
            rows = [_as_row(example, splits) for example in examples]
            (folder / f"{name}.json").write_text(json.dumps(rows), encoding="utf-8")


def _as_row(example: Example, splits: Splits) -> dict[str, str]:
    label = splits.classes[example.label]
    if not splits.pairs:
        return {"text": example.text, "label": label}
    first, second = split_pair(example.text)
    return {"text": first, "text_pair": second, "label": label}


def _check_defense(spec: CellSpec, inputs: InputCache, results: Results, device: str) -> Iterator[Finding]:
    (planned,) = Planner(inputs).plan([spec]).cells
    name = planned.cell.name.defense
    for job in planned.jobs:
        if isinstance(job, StageJob):
            execute(job, results, device, lambda share: None)
            result = results.job(job.key).result()
            if result and result.error:
                yield Finding(name, "training", result.error)
                return
    yield Finding(name, "training", None)

    clean = next(job for job in planned.jobs if isinstance(job, CleanJob))
    pairs = clean.data.setting.pairs
    awkward = [join_pair(text, text) for text in AWKWARD_TEXTS] if pairs else AWKWARD_TEXTS
    texts = [example.text for example in clean.examples] + awkward
    try:
        # These are the objects that did the training, with whatever it left on them.
        pipeline = load_pipeline([(layer.defense, layer.keys) for layer in clean.layers], spec.seed, device, results)
        first = pipeline.predict(texts, _seeds(0, texts))
    except PLUGIN_ERRORS as error:
        yield Finding(name, "shapes and probabilities", format_with_location(error))
        return
    yield Finding(name, "shapes and probabilities", None)

    def load_afresh() -> Pipeline:
        return restore(planned.cell, results, device)

    unseen = unseen_texts(clean.data.splits.validation, clean.examples, spec.seed, pairs)
    tests: dict[str, Callable[[], str | None]] = {
        "declared randomness": lambda: _randomness_problem(pipeline, texts, first),
        "batch independence": lambda: _batching_problem(pipeline, texts, first),
        "save and reload": lambda: _reloading_problem(load_afresh(), texts, first),
        "call independence": lambda: _memory_problem(load_afresh(), load_afresh(), texts),
        "visible text": lambda: _visible_problem(pipeline, texts),
        "unseen texts": lambda: _rejection_problem(pipeline, unseen),
    }
    if pipeline.has_shortcuts:
        tests["shortcuts"] = lambda: _shortcut_problem(pipeline, texts, first)
    if pairs:
        tests["pair boundary"] = lambda: _boundary_problem(load_afresh(), texts)
    for title, test in tests.items():
        try:
            problem = test()
        except PLUGIN_ERRORS as error:
            problem = format_with_location(error)
        yield Finding(name, title, problem)


def _seeds(stream: int, texts: Sequence[str]) -> list[int]:
    seeds: list[int] = seed_series(stream, 0, len(texts)).tolist()
    return seeds


def _randomness_problem(pipeline: Pipeline, texts: Sequence[str], first: Prediction) -> str | None:
    def repeats_under(stream: int) -> bool:
        return alike(first, pipeline.predict(texts, _seeds(stream, texts)), REPEAT_TOLERANCE)

    if not repeats_under(0):
        return "the same texts and seeds gave other answers; draw only from each text's seed, and keep no state"
    varies = not all(repeats_under(stream) for stream in range(1, 1 + OTHER_SEED_SETS))
    if varies and not pipeline.randomized:
        return "its answers depend on the seeds; set randomized = True"
    if pipeline.randomized and not varies:
        return "it sets randomized = True, but no answer depended on the seeds"
    return None


def _batching_problem(pipeline: Pipeline, texts: Sequence[str], first: Prediction) -> str | None:
    seeds = _seeds(0, texts)
    one_by_one = Prediction.join([pipeline.predict([text], [seed]) for text, seed in zip(texts, seeds, strict=True)])
    backwards = pipeline.predict(texts[::-1], seeds[::-1])
    if alike(first, one_by_one) and alike(first, backwards[::-1]):
        return None
    return "a text's answer depends on the other texts in its batch; treat each text and its seed on their own"


def _shortcut_problem(pipeline: Pipeline, texts: Sequence[str], first: Prediction) -> str | None:
    seeds = _seeds(0, texts)
    labels = pipeline.predict_for(texts, seeds, Reading(scores=False), "fp32").labels
    if labels.tolist() != first.labels.tolist():
        return "without scores, predict_for gave other labels than predict; stop only where the label is certain"
    scores = pipeline.predict_for(texts, seeds, Reading(rejections=False), "fp32")
    if not alike(Prediction(first.probs), Prediction(scores.probs)) or (scores.rejected & ~first.rejected).any():
        return "without rejections, predict_for gave other scores than predict, or rejected more; leave out only those"
    return None


def _reloading_problem(reloaded: Pipeline, texts: Sequence[str], first: Prediction) -> str | None:
    with reloaded.last.victim.frozen():
        again = reloaded.predict(texts, _seeds(0, texts))
    if alike(first, again):
        return None
    return "a reloaded copy answers differently; return what `train` learns, and read it in `load`"


def _near_copies(texts: Sequence[str]) -> list[str]:
    """Each text with the next one appended, and then each with its middle word left out."""
    extended = [f"{text} {following}" for text, following in pairwise(texts)]
    shortened = []
    for text in texts:
        words = text.split()
        middle = len(words) // 2
        shortened.append(" ".join(words[:middle] + words[middle + 1 :]))
    return extended + shortened


def _near_copies_of_pairs(texts: Sequence[str]) -> list[str]:
    """Each pair with near copies of its second text, as an attack would send them."""
    copies = []
    for text in texts:
        first, second = split_pair(text)
        copies += [join_pair(first, copy) for copy in _near_copies([second, second])]
    return list(dict.fromkeys(copies))


def _memory_problem(primed: Pipeline, fresh: Pipeline, texts: Sequence[str]) -> str | None:
    """Both copies are asked about near copies of the texts. Only one has seen the texts themselves."""
    copies = _near_copies_of_pairs(texts) if primed.pairs else _near_copies(texts)
    seeds = _seeds(0, copies)
    primed.predict(texts, _seeds(0, texts))
    if alike(primed.predict(copies, seeds), fresh.predict(copies, seeds)):
        return None
    return "an answer depends on the texts of earlier calls; keep nothing between calls that could change an answer"


def _visible_problem(pipeline: Pipeline, texts: Sequence[str]) -> str | None:
    if pipeline.randomized:  # it is always sent the whole text
        return None
    texts = [*texts, *_near_copies(texts)]
    parts = [pipeline.visible(text) for text in texts]
    if parts == texts:
        return None
    if not all(text.startswith(part) for text, part in zip(texts, parts, strict=True)):
        return "`visible` returned something other than the start of its text; return a prefix, or the whole text"
    seeds = _seeds(0, texts)
    if alike(pipeline.predict(texts, seeds), pipeline.predict(parts, seeds)):
        return None
    return "what `visible` returns gets another answer than the whole text; cut only what is never read"


def _boundary_problem(pipeline: Pipeline, texts: Sequence[str]) -> str | None:
    victim = pipeline.last.victim
    with (
        patch.object(victim, "predict", wraps=victim.predict) as predict,
        patch.object(victim, "encode", wraps=victim.encode) as encode,
    ):
        pipeline.predict(texts, _seeds(0, texts))
    read: list[str] = []
    for call in (*predict.call_args_list, *encode.call_args_list):
        read += call.args[0] if call.args else call.kwargs["texts"]
    if all(PAIR_SEPARATOR in text for text in read):
        return None
    return "the victim was given a pair without its boundary; take it apart with `split_pair`, and use `join_pair`"


def _rejection_problem(pipeline: Pipeline, unseen: Sequence[str]) -> str | None:
    rejected = int(pipeline.predict(unseen, _seeds(0, unseen)).rejected.sum())
    if rejected <= MAX_UNSEEN_REJECTED * len(unseen):
        return None
    return f"it rejected {rejected} of {len(unseen)} harmless texts from outside the test set; reject only attacks"
