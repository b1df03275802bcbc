import math
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import bench
from bench import InputError
from bench.core.spec import Spec, parse_spec, parse_stack
from tests.support import SETTING, make


class Typed(bench.Defense):
    class Options(bench.Options):
        count: Literal[1, 2] = 1
        rate: float | None = 0.5
        name: str = "x"
        on: bool = False


def test_a_stack_splits_outside_quotes_only():
    assert parse_stack('a:x=1,y="p,q@r"@b') == [Spec("a", {"x": "1", "y": "p,q@r"}), Spec("b")]


@given(st.dictionaries(st.from_regex(r"[a-z_]{1,6}", fullmatch=True), st.text(), max_size=3))
def test_a_label_reads_back_as_its_spec(options):
    assert parse_spec(str(Spec("freelb++", options))) == Spec("freelb++", options)


@pytest.mark.parametrize("text", ["", "a:", "a:x", "a:x=1,", "a@", "a:x='1", "a:x=1,x=2"])
def test_malformed_specs_are_refused(text):
    with pytest.raises(InputError):
        parse_stack(text)


def test_paths_may_hold_a_drive_or_an_at_sign():
    assert parse_spec(r"C:\data\me@work.csv:text=body") == Spec(r"C:\data\me@work.csv", {"text": "body"})


def test_strings_are_read_by_the_type_of_their_option():
    made = Typed.make(SETTING, {"count": "2", "rate": "null", "name": "007", "on": "true"})
    assert made.options.plain() == {"count": 2, "rate": None, "name": "007", "on": True}
    assert Typed.make(SETTING, {"rate": "inf"}).options.rate == math.inf


def test_labels_show_what_differs_from_the_defaults_sorted():
    assert (
        make(bench.Attack, "swap-1:search=worst,max_edits=1,max-queries=null").label
        == "swap-1:max_edits=1,search=worst"
    )
    assert make(bench.Victim, "bert:learning_rate=0.00003,max_length=32").label == "bert"


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("pwsw", "Did you mean 'pwws'"),
        ("spellcheck", "belongs under --defense"),
        ("pwws:max_querys=3", "Did you mean 'max_queries'"),
        ("pwws:max_queries=0", "greater than or equal to 1"),
        ("swap-1:search=best", "'random' or 'worst'"),
        ("openattack", "needs the option 'attacker'"),
    ],
)
def test_mistakes_are_explained(spec, message):
    with pytest.raises(InputError, match=message):
        make(bench.Attack, spec)
