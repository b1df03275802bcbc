"""The tables of docs/performance.md and of `make gpu-check`'s report, from the figures that `make perf` writes."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from leaderboard.markdown import markdown_table
from leaderboard.text import MISSING, counted

#: The content of a timings file: `machine`, and `timings` by group and side.
Figures = Mapping[str, Any]

OURS = "parrybench"
_SHARE_OF_NARROW_GAIN = 0.6  # the target for screening on a processor without int8 instructions
_INT8_INSTRUCTIONS = {"VNNI", "AMX"}


class Ratio(NamedTuple):
    """A row of the table of ratios. Of several rivals, the fastest counts."""

    work: str
    group: str
    rivals: Mapping[str, str]
    target: float | None = None
    side: str = OURS


_OPENATTACK = {"openattack": "OpenAttack"}
_EVERY_DRAW = {"every draw": "every draw in full"}
_PLAIN = {"plain": "the plain formulas"}
_FP32 = {"fp32": "fp32"}
_ONE_AT_A_TIME = {"one at a time": "one example at a time"}
_BAHDANAU = {"bahdanau": "Bahdanau's"}
_SCREENED_PWWS = "PWWS, DistilBERT, `screen=auto`"
_RATIOS = [
    Ratio("PWWS, `bert-tiny`", "pwws-tiny", _OPENATTACK | {"textattack": "TextAttack"}, 8),
    Ratio("PWWS, DistilBERT", "pwws-distilbert", _OPENATTACK),
    Ratio(_SCREENED_PWWS, "pwws-distilbert", {OURS: "our fp32"}, 2.5, "screened"),
    Ratio(_SCREENED_PWWS, "pwws-distilbert", _OPENATTACK, 7, "screened"),
    Ratio("PWWS, RoBERTa-base", "pwws-roberta", _OPENATTACK, 1.8),
    Ratio("TextFooler, `bert-tiny`", "textfooler-tiny", _OPENATTACK),
    Ratio("BERT-Attack, `bert-tiny`", "bert-attack-tiny", _OPENATTACK),
    Ratio("`standard` on RanMASK", "standard-ranmask", _EVERY_DRAW, 5),
    Ratio("`standard` on RMLM", "standard-rmlm", _EVERY_DRAW, 3),
    Ratio("RanMASK's answers", "ranmask", {"plain": "masked strings through transformers"}),
    Ratio("RMLM's answers", "rmlm-inference", _PLAIN),
    Ratio("RMLM's joint step", "rmlm-joint-step", _PLAIN),
    Ratio("RMLM's answers, BERT-base, bf16", "rmlm-base-queries", _FP32, 1.7, "bf16"),
    Ratio("RMLM's joint step, BERT-base, bf16", "rmlm-base-joint-step", _FP32, 1.7, "bf16"),
    Ratio("PWWS, BERT-base, on a GPU", "pwws-gpu", _ONE_AT_A_TIME, 20),
    Ratio("PWWS, BERT-base, on a GPU, `screen=auto`", "pwws-gpu", _ONE_AT_A_TIME, side="screened"),
    Ratio("Luong's corrector, training", "corrector-training", _BAHDANAU, side="luong"),
    Ratio("Luong's corrector, correcting", "corrector-inference", _BAHDANAU, side="luong"),
    Ratio("`parry run quick`", "quick", {"2c106ad": "release 0.1.0"}, 1.7),
]


def machine(figures: Figures) -> str:
    """The devices, and their rates on one large product in each arithmetic."""
    facts = figures["machine"]
    processor = f"{facts['processor']} with {', '.join(facts['instructions'])}, {counted(facts['threads'], 'thread')}"
    rates = {processor: facts["rates"]}
    if "gpu" in facts:
        rates[facts["gpu"]] = facts["gpu_rates"]
    kinds = ["fp32", "bf16", "int8"]
    lines = [[name, *(f"{of[kind]:,}" if kind in of else MISSING for kind in kinds)] for name, of in rates.items()]
    return markdown_table([f"GFLOP/s, PyTorch {facts['torch']}", *kinds], lines)


def ratios(figures: Figures) -> str:
    """Each ratio that was measured, and each that has a target."""
    lines = []
    for ratio in _RATIOS:
        sides = figures["timings"].get(ratio.group, {})
        rivals = {name: sides[side]["seconds"] for side, name in ratio.rivals.items() if side in sides}
        target = _target(ratio, figures["machine"])
        target_text = MISSING if target is None else f"{target:.1f}"
        if rivals and ratio.side in sides:
            ours = sides[ratio.side]["seconds"]
            against = ", ".join(f"{name}, {seconds:.1f} s" for name, seconds in rivals.items())
            lines.append([ratio.work, against, f"{ours:.1f} s", f"{min(rivals.values()) / ours:.1f}", target_text])
        elif target:
            lines.append([ratio.work, ", ".join(ratio.rivals.values()), MISSING, "not run", target_text])
    return _table(["Work", "Against", "Parrybench", "Ratio", "Target"], lines, text_columns=2)


def profile(figures: Figures) -> str:
    """The share of each profiled loop's time that each part takes."""
    profiles = {}
    for ratio in _RATIOS:
        side = figures["timings"].get(ratio.group, {}).get(ratio.side, {})
        if "profile" in side:
            profiles[ratio.work] = side["profile"]
    parts = sorted({part for shares in profiles.values() for part in shares})
    parts.sort(key=lambda part: -sum(shares.get(part, 0) for shares in profiles.values()))
    lines = [[work, *(f"{shares.get(part, 0):.0%}" for part in parts)] for work, shares in profiles.items()]
    return _table(["Work", *parts], lines)


def scaling(figures: Figures) -> str:
    """How the work, the time and the memory grow with the examples, and with the length of a text."""
    lines = []
    for group, unit, size in (("examples", "queries", "examples"), ("length", "MFLOP", "sentences a text")):
        (few, small), (many, large) = figures["timings"][group].items()
        memory = f"{small['megabytes']:,} to {large['megabytes']:,} MB" if "megabytes" in small else MISSING
        work = f"{large['units'] / small['units']:.1f} × the {unit}"
        time = f"{large['seconds'] / small['seconds']:.1f} ×"
        lines.append([f"From {int(few):,} to {int(many):,} {size}", work, time, memory])
    return markdown_table(["PWWS, bert-tiny", "Work", "Time of the loop", "The worker's peak memory"], lines)


#: The function that writes each table, by the name that marks its place in the manual.
TABLES: dict[str, Callable[[Figures], str]] = {table.__name__: table for table in (machine, ratios, profile, scaling)}


def _target(ratio: Ratio, facts: Mapping[str, Any]) -> float | None:
    """Without int8 instructions, screening is held to a share of what the processor itself gains."""
    if ratio.work != _SCREENED_PWWS or _INT8_INSTRUCTIONS & set(facts["instructions"]):
        return ratio.target
    if OURS not in ratio.rivals:
        return None
    rates: Mapping[str, float] = facts["rates"]
    return _SHARE_OF_NARROW_GAIN * max(rates.values()) / rates["fp32"]


def _table(headings: list[str], lines: list[list[str]], text_columns: int = 1) -> str:
    """A table whose backticks stay code marks, since no user's text is in it."""
    return markdown_table(headings, lines, text_columns).replace("\\`", "`")
