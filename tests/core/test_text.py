import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from bench import Edit, Text

PIECES = [
    "<br />",
    '<a href="x y">',
    "</i>",
    "!!!",
    "?!…",
    "🙂",
    "👩‍👩‍👧",
    "❤️",
    "cafe\u0301",
    "in",
    "inside",
    " ",
    "  ",
    "\n",
    "\t",
    "[UNK]",
]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=6), max_size=12).map("".join)


@given(texts, st.data())
def test_an_edit_changes_only_its_own_span(string, data):
    text = Text(string)
    new = [data.draw(st.none() | st.text(max_size=4)) for _ in text.words]
    expected, done = b"", 0
    for word, replacement in zip(text.words, new, strict=True):
        assert string[word.start : word.end] == word.text
        expected += string[done : word.start].encode() + (word.text if replacement is None else replacement).encode()
        done = word.end
    edits = [word.becomes(r) for word, r in zip(text.words, new, strict=True) if r is not None]
    assert text.apply(reversed(edits)).encode() == expected + string[done:].encode()


@given(texts)
@example("")
@example("word")
def test_words_cover_all_but_white_space(string):
    text = Text(string)
    assert text.apply([]) == string
    assert not text.apply(word.becomes("") for word in text.words).strip()


@given(texts, st.data())
def test_variants_equal_applied_edits(string, data):
    text = Text(string)
    after = [word.becomes(data.draw(st.text(max_size=9))) for word in text.words[::2]]
    edits = [word.becomes("new") for word in text.words[1::2]]
    assert list(text.variants(edits, after)) == [text.apply([*after, edit]) for edit in edits]


def test_a_short_word_inside_its_neighbour_is_not_confused_with_it():
    text = Text("inside in  inn")
    assert text.apply([text.words[1].becomes("at")]) == "inside at  inn"


def test_accents_and_emoji_stay_whole():
    assert [w.text for w in Text("cafe\u0301s❤️good 👩‍👩‍👧!").words] == ["cafe\u0301s", "❤️", "good", "👩‍👩‍👧!"]


def test_markup_is_marked_but_comparisons_are_not():
    assert [w.text for w in Text('bad<br />film [MASK] <a href="link">x').words if not w.markup] == ["bad", "film", "x"]
    assert not any(word.markup for word in Text("if a <b and c> d").words)


def test_overlapping_edits_are_refused():
    with pytest.raises(ValueError, match="overlaps"):
        Text("one two").apply([Edit(0, 5, "a"), Edit(4, 7, "b")])


def test_changed_words_counts_what_an_edit_covers():
    text = Text("one two three")
    assert text.changed_words([Edit(0, 13, "x")]) == 3
    assert text.changed_words([Edit(3, 3, " [MASK]"), Edit(4, 7, "two")]) == 1


def test_edits_are_recovered_regardless_of_case_and_spacing():
    text = Text("It's a Good movie, really.")
    edits = text.edits_to("it ' s a fine moving-picture , really really .")
    assert [edit.new.strip() for edit in edits] == ["fine", "moving-picture", "really"]


def test_replacements_follow_the_case_of_the_word():
    assert [word.becomes_cased("fine").new for word in Text("good Good GOOD").words] == ["fine", "Fine", "FINE"]
