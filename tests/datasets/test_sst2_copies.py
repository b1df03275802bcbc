"""Every copy of SST-2 gives the examples of the published results."""

import random

import pandas as pd
import pytest

import bench
from bench.datasets.loading import load_splits
from bench.datasets.sst2_copies import SPLITS, treebank_spelling
from tests.support import make


def loaded(folder, monkeypatch):
    monkeypatch.setenv("PARRY_DATA", str(folder))
    return load_splits(make(bench.DataSet, "sst2"), 0)


def plain_spelling(text):
    return text.replace("-lrb-", "(").replace("-rrb-", ")").replace("\\", "").replace("\xa0", " ").capitalize() + " "


def write_copy(splits, folder):
    """Shuffled, in plain spelling, with the classes' names."""
    (folder / "sst2").mkdir()
    for name in SPLITS:
        rows = [(plain_spelling(text), splits.classes[label]) for _, text, label in getattr(splits, name)]
        random.Random(0).shuffle(rows)
        pd.DataFrame(rows, columns=["text", "label"]).to_csv(folder / "sst2" / f"{name}.csv", index=False)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A Film  ( of sorts ) ", "a film -lrb- of sorts -rrb-"),
        ("writer/director , writer\\/director , * * *", "writer\\/director , writer\\/director , \\* \\* \\*"),
        ("cliche\u0301 of 8 1/2 or 9\xa01/2", "clich\xe9 of 8\xa01\\/2 or 9 1\\/2"),
    ],
)
def test_the_treebanks_spelling(text, expected):
    assert treebank_spelling(text) == treebank_spelling(expected) == expected


def test_the_published_copy_keeps_its_rows_as_ids(shared, monkeypatch):
    splits = loaded(shared, monkeypatch)
    for name in SPLITS:
        rows = pd.read_json(shared / "sst2" / f"{name}.jsonl.gz", lines=True)
        assert getattr(splits, name) == list(rows[["text", "label"]].itertuples(name=None))
    assert not splits.notes


def test_another_order_and_spelling_give_the_same_examples(shared, tmp_path, monkeypatch):
    published = loaded(shared, monkeypatch)
    write_copy(published, tmp_path)
    assert loaded(tmp_path, monkeypatch) == published


def test_a_copy_with_one_other_label_is_read_as_it_is(shared, tmp_path, monkeypatch):
    published = loaded(shared, monkeypatch)
    published.test[0] = published.test[0]._replace(label=1 - published.test[0].label)
    write_copy(published, tmp_path)
    splits = loaded(tmp_path, monkeypatch)
    assert splits.train[0].text[0].isupper()
    assert "will not be ranked with them" in splits.notes[-1]
