"""Recipes of TextAttack (Morris et al., 2020)."""

import logging
import os
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from typing import Any, NoReturn
from unittest import mock

import bench
from bench import MINILM, NLTK_STOP_WORDS, HubModel, InputError, Resource, Tagger, WordNet

from .bridge import Bridge, Library, Oracle, simple_name

RECIPES = {
    "pwws": "PWWSRen2019",
    "pruthi": "Pruthi2019",
    "deepwordbug": "DeepWordBugGao2018",
    "bert-attack": "BERTAttackLi2020",
    "bae": "BAEGarg2019",
}
_WITH_MODELS = ("bert-attack", "bae")
_UNAVAILABLE = {
    "needs pickled files, which are never loaded": "textfooler textbugger genetic fastergenetic alzantot iga kuleshov "
    "pso a2t clare checklist",
    "needs the victim's gradients, which defenses do not give": "hotflip",
    "is not an untargeted attack on English classifiers": "inputreduction seq2sick morpheus french spanish chinese",
}


def _refuse(resource: str, *_: Any, **__: Any) -> NoReturn:
    raise InputError(f"This TextAttack recipe needs {resource}, a download that is not checked. Choose another.")


@cache
def _textattack() -> Any:
    """The library, imported without its downloads and with our WordNet and stop words."""
    import nltk
    import transformers  # noqa: F401 (reads its cache location before TextAttack changes it)

    home = bench.cache_folder() / "textattack"
    stop_words = home / "nltk_data" / "corpora" / "stopwords" / "english"
    if not stop_words.exists():
        stop_words.parent.mkdir(parents=True, exist_ok=True)
        stop_words.write_text("\n".join(sorted(NLTK_STOP_WORDS)), encoding="utf-8")
    nltk.data.path.append(str(home / "nltk_data"))
    (home / "post_install_check_3").touch()
    with mock.patch.dict(os.environ, TA_CACHE_DIR=str(home)):
        import textattack

    textattack.shared.logger.setLevel(logging.ERROR)
    textattack.shared.utils.download_from_s3 = _refuse
    textattack.transformations.word_swaps.word_swap_wordnet.wordnet = WordNet().reader()
    return textattack


@bench.register("textattack")
class TextAttackBridge(Bridge):
    """One of TextAttack's recipes. Needs the extra `textattack`, and with it transformers 4."""

    class Options(bench.Attack.Options):
        recipe: str
        """pwws, pruthi, deepwordbug, bert-attack or bae."""

    options: Options

    @property
    def _name(self) -> str:
        typed = simple_name(self.options.recipe)
        for name, cls in RECIPES.items():
            if typed in (simple_name(name), simple_name(cls)):
                return name
        for reason, names in _UNAVAILABLE.items():
            if typed.startswith(tuple(names.split())):
                raise InputError(f"TextAttack's {self.options.recipe} {reason}. Choose from: {', '.join(RECIPES)}.")
        raise InputError(f"There is no TextAttack recipe {self.options.recipe!r} here. {bench.suggest(typed, RECIPES)}")

    def resources(self) -> Sequence[Resource]:
        models = [HubModel(MINILM), HubModel(bench.BERT_BASE)] if self._name in _WITH_MODELS else []
        return [Library("textattack"), WordNet(), *models, *([Tagger()] if self._name == "bae" else [])]

    def stand_ins(self) -> Sequence[str]:
        return [bench.SentenceSimilarity.stand_in()] if self._name in _WITH_MODELS else ()

    def check(self) -> None:
        self.resources()[0].identify()
        if not version("transformers").startswith("4."):
            raise InputError(
                "TextAttack needs transformers 4. In an environment of its own: pip install '.[textattack]'"
            )
        super().check()

    def build(self, device: str) -> None:
        import torch

        library, bridge = _textattack(), self
        similarity = bench.SentenceSimilarity(MINILM, device) if self._name in _WITH_MODELS else None

        class Wrapper(library.models.wrappers.ModelWrapper):  # type: ignore[name-defined,misc]
            model = None

            def __call__(self, texts: list[str]) -> Any:
                # A row whose sum is slightly off would be taken for logits.
                probs = bridge._oracle.ask(texts).probs
                return probs / probs.sum(axis=1, keepdims=True)

        class Goal(library.goal_functions.UntargetedClassification):  # type: ignore[name-defined,misc]
            def _is_goal_complete(self, probs: Any, text: Any) -> bool:
                return bridge._oracle.is_hit(text.text, int(probs.argmax()))

        masked_lm = library.transformations.WordSwapMaskedLM.__init__
        folder = str(HubModel(bench.BERT_BASE).folder()) if similarity else ""
        defaults = tuple(folder if value == "bert-base-uncased" else value for value in masked_lm.__defaults__)
        with mock.patch("nltk.download"), mock.patch.object(masked_lm, "__defaults__", defaults):
            recipe = getattr(library.attack_recipes, RECIPES[self._name]).build(Wrapper())
        for constraint in recipe.constraints:
            if similarity and type(constraint).__name__ == "UniversalSentenceEncoder":
                constraint.encode = lambda texts: torch.stack(similarity.vectors(texts)).numpy()
        if self._name == "bae":
            Tagger().parts(["ready"])  # puts the tagger's folder where NLTK looks
        constraints = [*recipe.constraints, *recipe.pre_transformation_constraints]
        self._attack = library.Attack(
            Goal(Wrapper(), use_cache=False), constraints, recipe.transformation, recipe.search_method
        )

    def attack(self, text: str, oracle: Oracle) -> str | None:
        self._oracle = oracle
        self._attack.clear_cache()
        result = self._attack.attack(text, oracle.label)
        return str(result.perturbed_text()) if type(result).__name__ == "SuccessfulAttackResult" else None
