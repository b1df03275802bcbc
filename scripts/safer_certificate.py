"""Hold SAFER's certificates against `exhaustive` inside the certified set: the table in docs/smoothing-defenses.md.

After `parry run scripts/safer.yaml`: python scripts/safer_certificate.py [RESULTS_FOLDER]
"""

import json
import sys
import tempfile
from itertools import count, islice
from pathlib import Path

import pandas as pd

import bench
from bench.core.registry import lookup

SAMPLES = 60
CERTIFICATE_DRAWS = 5000
#: For each radius, the most words in an attacked text. Two edits of a long text take millions of passes.
MAX_WORDS = {1: 100, 2: 9}


def fallen_texts(classifier: bench.Classifier, examples: list[bench.Example], threat: str, out: Path) -> set[str]:
    """The texts that the harness's verdict finds wrong when clean, or against which it confirms a hit."""
    seeds = count()

    def predict(texts: list[str]) -> object:
        return classifier.predict(texts, list(islice(seeds, len(texts)))).probs

    rows = [(example.text, classifier.classes[example.label]) for example in examples]
    cells = bench.evaluate(
        predict,
        pd.DataFrame(rows, columns=["text", "label"]),
        classes=classifier.classes,
        randomized=True,
        attacks="exhaustive",
        threats=threat,
        samples=len(rows),
        out=out,
        quiet=True,
    )
    assert list(cells.status) == ["done"], list(cells.reason)
    return {record["text"] for record in bench.examples(out) if record["verified"] or not record["correct"]}


def main(out: str = "runs") -> None:
    classifier = bench.load("safer", dataset="sst2", out=out)
    defense = classifier._pipeline.last
    defense.options = defense.options.model_copy(update={"certify": CERTIFICATE_DRAWS})
    test_set = lookup(bench.DataSet, "sst2").make(bench.Setting()).load(0).test
    examples = bench.sample(test_set, SAMPLES, 0)
    certificates = {example: defense.certify(example.text, example.label, example.id) for example in examples}
    print(bench.certified_measures(list(certificates.values())))

    print("| Words replaced | Texts | Certified | of which fall | Correct but uncertified | of which fall |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        links = Path(folder, "links.json")
        links.write_text(json.dumps(defense.links))
        for radius, max_words in MAX_WORDS.items():
            short = [example for example in examples if bench.Text(example.text).word_count <= max_words]
            correct = [example for example in short if certificates[example].covers(0)]
            threat = f"words:k={radius},substitutes={links}"
            fallen = fallen_texts(classifier, correct, threat, Path(folder, str(radius)))
            certified = {example.text for example in correct if certificates[example].covers(radius)}
            others = {example.text for example in correct} - certified
            counts = [radius, len(short), len(certified), len(certified & fallen), len(others), len(others & fallen)]
            print("|", " | ".join(map(str, counts)), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
