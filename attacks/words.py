"""What the word-level attacks share: the words of a text, their synonyms and their importance."""

import re
from collections.abc import Generator, Sequence
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

import bench
from bench import ATTACK_STOP_WORDS, Ball, Edit, Prediction, Probe, Proposal, Target, Text, Word, WordNet

UNK = "[UNK]"
_FORMS_OF_BE = frozenset({"be", "is", "are", "am"})  # OpenAttack gives these no synonyms
_OPENATTACK_TOKEN = re.compile(r"\w+|[^\w\s]+")

#: The respects in which OpenAttack differs from the attacks here.
OpenAttackQuirk = Literal["text", "fragments", "threshold", "window", "leak", "last-word", "softmax"]
#: The further ones in the copy with which Wang et al. (2023) attacked RMLM and its baselines.
RmlmQuirk = Literal["cleaned", "drawn-label", "length"]
Quirk = OpenAttackQuirk | RmlmQuirk

#: The values of `compat` that stand for several quirks.
_QUIRKS_OF: dict[str | None, set[str]] = {
    "openattack": {*get_args(OpenAttackQuirk)},
    "rmlm": {*get_args(OpenAttackQuirk), *get_args(RmlmQuirk)} - {"softmax"},  # that copy has this bug fixed
    "cleaned": {"cleaned", "text"},  # a cleaned text is a rebuilt one
}


class WordOptions(bench.Attack.Options):
    compat: Literal["openattack", "rmlm", OpenAttackQuirk, RmlmQuirk] | None = None
    """Behave as OpenAttack 2.1.1 does, bugs included; as RMLM's copy of it does; or so in just one respect."""

    def copies(self, quirk: Quirk) -> bool:
        """Whether the attack should behave as OpenAttack, or RMLM's copy of it, does in this respect."""
        return quirk in _QUIRKS_OF.get(self.compat, {self.compat})


class WordAttack(bench.Attack):
    """An attack that replaces words, and looks for them among those that the threat allows."""

    edit_level = "word"
    Options = WordOptions
    options: WordOptions

    @property
    def adapts(self) -> bool:
        """Whether the search adapts to the threat. OpenAttack's rebuilt text knows of none; the harness judges it."""
        return not self.options.copies("text")

    @property
    def has_word_ball(self) -> bool:
        """Whether the threat lists each word's replacements, and the search keeps to them."""
        threat = self.setting.threat
        return self.adapts and isinstance(threat, bench.BallThreat) and threat.edit_level == "word"

    def needs_english(self) -> bool:
        return not self.has_word_ball

    def lower_cases_text(self) -> bool:
        return self.options.copies("text")

    def ball(self, target: Target) -> Ball | None:
        """The ball that the search keeps to, if there is one."""
        return target.ball if self.adapts else None

    def starting_text(self, target: Target) -> Text:
        """The target's text. Wang et al. (2023) attack what their victims' cleaning leaves of it."""
        if self.options.copies("cleaned"):
            return Text(" ".join(bench.clean_words(target.text.string)))
        return target.text

    def is_futile(self, target: Target) -> bool:
        """Whether it is plain, before any query, that no word may be replaced."""
        ball = self.ball(target)
        if ball is None:
            return not self.starting_text(target).words
        return ball.level != "word" or not ball.sites

    def legal(self, target: Target, edits: list[Edit]) -> list[Edit]:
        """The edits that the threat allows, each on its own."""
        if not edits or not self.adapts or not self.setting.threat.is_bounded:
            return edits
        return [edit for edit in edits if target.allows([edit])]


class Sentence:
    """The text that an attack edits, split into words.

    By default it is the user's text, and an edit changes only its own characters. OpenAttack instead lower-cases it
    and joins its tokens with single spaces; such a sentence is `rebuilt`.
    """

    def __init__(self, text: Text, words: Sequence[Word], original: str, rebuilt: bool) -> None:
        self.text = text
        self.words = words
        self.lowered = [word.text.lower() for word in words]
        self.rebuilt = rebuilt
        self._original = original

    @classmethod
    def of(cls, text: Text, rebuilt: bool) -> "Sentence":
        """The sentence of `text`: as it is written, or `rebuilt` from OpenAttack's tokens."""
        if rebuilt:
            lowered = text.string.lower()
            return cls.from_tokens(openattack_tokens(lowered), lowered)
        return cls(text, text.words, text.string, rebuilt=False)

    @classmethod
    def from_tokens(cls, tokens: Sequence[str], original: str) -> "Sentence":
        """The rebuilt sentence that joins `tokens` with spaces. `original` is sent as the unedited text."""
        words = []
        start = 0
        for token in tokens:
            words.append(Word(token, start, start + len(token)))
            start += len(token) + 1
        return cls(Text(" ".join(tokens)), words, original, rebuilt=True)

    def __len__(self) -> int:
        return len(self.words)

    def editable(self, index: int) -> bool:
        """Whether the word is no stop word and, unless the sentence is rebuilt, neither markup nor fixed."""
        if self.lowered[index] in ATTACK_STOP_WORDS:
            return False
        word = self.words[index]
        return self.rebuilt or not (word.markup or self.text.is_fixed(word))

    def edit(self, index: int, new: str) -> Edit:
        """The edit that replaces the word with `new`, in the word's capitalisation."""
        return self.words[index].becomes_cased(new)

    def proposal(self, edits: Sequence[Edit]) -> Proposal:
        """Propose the edited sentence. A rebuilt one goes as a whole text, since its offsets are not the target's."""
        if self.rebuilt:
            return Proposal(self.text.apply(edits))
        return Proposal(tuple(edits))

    def probe_unknowns(self, count: int | None = None) -> Generator[Probe, Any, tuple[NDArray[np.float64], Prediction]]:
        """Ask for the text, and for it with each of `words[:count]` in turn replaced by [UNK].

        Returns:
            The text's probabilities, and the answers for the [UNK] variants.
        """
        unedited = Edit(0, len(self.text.string), self._original)
        unknowns = [word.becomes(UNK) for word in self.words[:count]]
        answer: Prediction = yield Probe(self.text.variants([unedited, *unknowns]), rejections=False)
        return answer.probs[0], answer[1:]


def ball_edits(ball: Ball, word: Word) -> list[Edit]:
    """Each of the ball's replacements of a word."""
    return [word.becomes(new) for new in ball.replacements(word)]


def is_english_model(name: str) -> bool:
    """Whether a masked language model is one of the English defaults. Any other is taken to suit the user's data."""
    return name in (bench.BERT_BASE, bench.BERT_TINY)


def openattack_tokens(text: str) -> list[str]:
    """The runs of word characters and the runs of punctuation, as OpenAttack splits a text."""
    return _OPENATTACK_TOKEN.findall(text)


def importance(original: NDArray[np.float64], unknowns: Prediction, label: int) -> NDArray[np.float64]:
    """How far each [UNK] lowers the label's probability, plus how far it raises another class's if that then leads.

    Args:
        original: The probabilities of the unedited text.
        unknowns: The answers for the text with each word in turn replaced by [UNK].
        label: The true class.
    """
    leader = unknowns.probs.argmax(axis=1)
    label_drop: NDArray[np.float64] = original[label] - unknowns.probs[:, label]
    leader_rise = unknowns.probs.max(axis=1) - original[leader]
    return np.where(leader == label, label_drop, label_drop + leader_rise)


def argsort_descending(scores: Sequence[float] | NDArray[np.float64]) -> list[int]:
    """Indices from the highest score down, the earlier first on a tie."""
    negated = -np.asarray(scores, dtype=np.float64)
    order: list[int] = np.argsort(negated, kind="stable").tolist()
    return order


def wordnet_synonyms(word: str, part: str, fragments: bool = False) -> list[str]:
    """The lemmas of the word's senses as that part of speech, in WordNet's order.

    Phrases are left out. With `fragments` they are cut to their first word as OpenAttack cuts them, which makes
    "plastic" (film) a synonym of "films".
    """
    if word in _FORMS_OF_BE:
        return []
    synonyms = []
    for lemma in WordNet().lemmas(word, part):
        first_word, underscore, _ = lemma.lower().partition("_")
        if first_word != word and (fragments or not underscore):
            synonyms.append(first_word)
    return list(dict.fromkeys(synonyms))
