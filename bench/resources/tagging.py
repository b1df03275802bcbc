"""Parts of speech."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import cast

from bench.core.resource import Identity, Resource
from bench.resources.download import Unavailable, explain_stand_in
from bench.resources.nltk_data import add_to_nltk_path, download_package, find_package

PACKAGE = "taggers/averaged_perceptron_tagger_eng"
#: Many other projects pin this checksum, one of them at the commit that `nltk_data` names.
SHA256 = "6025f530624335c67d6547d44757b357b4e79bae030a0383e9887a92c1718f0b"
_PART_OF_PENN_PREFIX = {"NN": "noun", "VB": "verb", "JJ": "adj", "RB": "adv"}

#: From a sentence's words to pairs of a word and its tag.
_TagFunction = Callable[[list[str]], Sequence[Sequence[str]]]


@dataclass(frozen=True)
class Tagger(Resource):
    """NLTK's averaged perceptron (Honnibal) or, where that cannot be had, TextBlob's lexicon tagger."""

    def identify(self) -> Identity:
        """Find or download the perceptron.

        Returns:
            The name of the tagger in use, with a note if that is the stand-in.

        Raises:
            InputError: The perceptron's host is reachable, but busy.
        """
        if self._perceptron is None:
            return Identity("textblob-lexicon", "TextBlob's lexicon tagger for NLTK's perceptron")
        return Identity("nltk-perceptron")

    def penn(self, words: Sequence[str]) -> list[tuple[str, str]]:
        """Tag a sentence with the Penn Treebank's tags.

        Args:
            words: The sentence's words, in order.

        Returns:
            Each word with its tag, such as `("films", "NNS")`.
        """
        tag_words = _load_tagger(self._perceptron)
        return [(word, tag) for word, tag in tag_words(list(words))]

    def parts(self, words: Sequence[str]) -> list[str]:
        """Tag a sentence with the parts of speech that `WordNet.lemmas` takes.

        Args:
            words: The sentence's words, in order.

        Returns:
            For each word: `noun`, `verb`, `adj`, `adv` or `other`.
        """
        return [_PART_OF_PENN_PREFIX.get(tag[:2], "other") for _, tag in self.penn(words)]

    @cached_property
    def _perceptron(self) -> Path | None:
        try:
            return find_package(PACKAGE) or download_package(PACKAGE, SHA256)
        except Unavailable as error:
            explain_stand_in(error)
            return None


@cache
def _load_tagger(perceptron: Path | None) -> _TagFunction:
    if perceptron is None:
        from textblob.en import parser

        return cast(_TagFunction, parser.find_tags)

    from nltk.tag import PerceptronTagger

    add_to_nltk_path(perceptron)
    return cast(_TagFunction, PerceptronTagger().tag)
