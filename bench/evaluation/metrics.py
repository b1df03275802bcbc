"""The metrics of a cell. Rates are in percent, and None where they are undefined."""

import re
from collections.abc import Sequence
from statistics import fmean

from bench.core.prediction import REJECTED
from bench.core.record import ExampleRecord
from bench.evaluation.clean import CleanRecord

NO_CANDIDATES = "no-candidates"
_PAPER_TOKEN = re.compile(r"\w+|[^\w\s]+")

Metrics = dict[str, float | None]


def _percent(part: float, whole: float) -> float | None:
    return 100 * part / whole if whole else None


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def clean_metrics(records: Sequence[CleanRecord]) -> Metrics:
    return {
        "ca": _percent(sum(r.predicted == r.label for r in records), len(records)),
        "rejection_rate": _percent(sum(r.predicted == REJECTED for r in records), len(records)),
    }


def attack_flags(records: Sequence[ExampleRecord]) -> list[str]:
    """An attack that had nothing to try on most examples, as on a language it does not know, measured nothing."""
    attacked = [r for r in records if r.outcome != "skipped"]
    idle = sum(r.outcome == "failure" and not r.had_candidates for r in attacked)
    return [NO_CANDIDATES] if 2 * idle > len(attacked) else []


def attack_metrics(records: Sequence[ExampleRecord]) -> Metrics:
    """Of N records, C were classified correctly and attacked, and S of those attacks succeeded."""
    attacked = [r for r in records if r.outcome != "skipped"]
    hits = [r for r in attacked if r.outcome == "success"]
    scores = {
        "paa": _percent(len(attacked) - len(hits), len(records)),
        "paa_verified": _percent(sum(not r.verified for r in attacked), len(records)),
        "asr": _percent(len(hits), len(attacked)),
    }
    return ({} if attack_flags(records) else scores) | {
        "sample_ca": _percent(len(attacked), len(records)),
        "qc": _mean([r.queries for r in attacked]),
        "mr": _mean([100 * r.changed_words / max(1, r.words) for r in hits]),
        "mr_positional": _mean([100 * positional_rate(r.text, r.adversarial or "") for r in hits]),
        "similarity": _mean([r.similarity for r in hits if r.similarity is not None]),
    }


def detection_metrics(records: Sequence[ExampleRecord]) -> Metrics:
    """On the attack's texts that are the same for every defense. Rejecting one is as good as classifying it rightly."""
    fixed = [r for r in records if r.fixed_answer is not None]
    handled = _percent(sum(r.fixed_answer in (REJECTED, r.label) for r in fixed), len(fixed))
    clean = _percent(sum(r.outcome != "skipped" for r in records), len(records))
    return {
        "detection_rate": _percent(sum(r.fixed_answer == REJECTED for r in fixed), len(fixed)),
        "mixed_accuracy": None if handled is None or clean is None else (clean + handled) / 2,
    }


def positional_rate(text: str, adversarial: str) -> float:
    """The modification rate of Wang et al. (2023). One inserted token counts all later ones as changed."""
    before, after = _PAPER_TOKEN.findall(text), _PAPER_TOKEN.findall(adversarial)
    different = abs(len(before) - len(after)) + sum(a != b for a, b in zip(before, after, strict=False))
    return min(1.0, different / max(1, min(len(before), len(after))))


def survivors(records: Sequence[ExampleRecord]) -> list[int]:
    """The ids of the examples that were classified correctly and had no confirmed hit."""
    return sorted(r.id for r in records if r.outcome not in ("skipped", "error") and not r.verified)
