"""ScRNN with back-off: Pruthi et al. (2019), "Combating Adversarial Misspellings with Robust Word Recognition"."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

import bench
from bench import Context, Outputs, Resource, Setting, Stage, TrainingTexts, TrainVictim

from .windows import Window, WordCorrector, WordRecipe, commonest, fit_windows, restored, training_windows

if TYPE_CHECKING:
    from .semi_character import SemiCharacterRnn

_NEUTRAL = "a"
_TRAINING: dict[str, Any] = {"learning_rate": 1e-2, "weight_decay": 0, "warmup": 0, "schedule": "linear"}
_RARE, _HELD_OUT = 10, 250


def _trained(
    context: Context, recipe: WordRecipe, train: list[Window], held: list[Window], rare: int | None
) -> Outputs:
    from .semi_character import Recognising, SemiCharacterRnn

    counts = commonest(train, recipe.vocabulary)
    network = SemiCharacterRnn(counts)
    fit_windows(context, Recognising(network, train, rare), recipe, train, held)
    return {"network": network, "counts": counts}


class ScrnnTraining(Stage):
    """Saved as `network`, with its vocabulary's `counts`."""

    uses_victim = False

    recipe: WordRecipe

    def title(self) -> str:
        return "ScRNN"

    def flops(self, setting: Setting) -> float:
        return 1e6 * min(self.recipe.words, self.recipe.epochs * setting.train_rows * setting.mean_words)

    def run(self, context: Context) -> Outputs:
        held = training_windows(example.text for example in context.validation)
        return _trained(context, self.recipe, training_windows(context.corpus), held, None)


class BackgroundTraining(Stage):
    """A second ScRNN on a larger corpus. It is asked only about rare words, so its loss leans towards them."""

    uses_victim = uses_data = False

    corpus: str
    recipe: WordRecipe

    def title(self) -> str:
        return f"the background ScRNN on {self.corpus}"

    def resources(self) -> Sequence[Resource]:
        return [TrainingTexts(self.corpus)]

    def flops(self, setting: Setting) -> float:
        return 4e5 * self.recipe.words

    def run(self, context: Context) -> Outputs:
        found = training_windows(TrainingTexts(self.corpus).texts())
        held = min(_HELD_OUT, len(found) // 2)
        return _trained(context, self.recipe, found[held:], found[:held], _RARE)


@bench.register("scrnn")
class Scrnn(WordCorrector):
    """Recognise each word by its first, inner and last letters (Pruthi et al., 2019)."""

    class Options(WordRecipe):
        backoff: Literal["pass-through", "neutral", "background"] = "pass-through"
        """For an unknown word: copy it, write "a", or ask a second ScRNN with a large vocabulary."""
        background: str = "imdb"
        """The data set whose training texts the second ScRNN learns from."""
        background_words: int = Field(default=20_000_000, ge=1)
        """`words` for the second ScRNN."""

    options: Options

    @classmethod
    def defaults(cls, setting: Setting) -> dict[str, Any]:
        return _TRAINING | {"epochs": 100, "batch_size": 32, "words": 6_000_000}

    def stages(self) -> Mapping[str, Stage]:
        options = self.options
        recipe = WordRecipe(**options.model_dump(include=set(WordRecipe.model_fields)))
        stages: dict[str, Stage] = {"victim": TrainVictim(), "scrnn": ScrnnTraining(recipe=recipe)}
        if options.backoff == "background":
            large = WordRecipe(
                **_TRAINING, epochs=100, batch_size=256, vocabulary=78_470, words=options.background_words
            )
            stages["background"] = BackgroundTraining(corpus=options.background, recipe=large)
        return stages

    def load(self, context: Context) -> None:
        from .semi_character import SemiCharacterRnn

        super().load(context)
        self._networks: dict[str, SemiCharacterRnn] = {
            name: restored(SemiCharacterRnn(saved["counts"]), saved, context.device)
            for name, saved in context.saved.items()
            if name != "victim"
        }

    def correct(self, found: Sequence[Window]) -> list[list[str]]:
        answers = self._networks["scrnn"].correct(found)
        if "background" in self._networks:
            unknown = [not word for answer in answers for word in answer]
            answers = _filled(answers, self._networks["background"].correct(found, unknown))
        neutral = self.options.backoff == "neutral"
        return _filled(answers, [[_NEUTRAL] * len(window) for window in found] if neutral else found)


def _filled(answers: Sequence[Sequence[str]], others: Sequence[Sequence[str]]) -> list[list[str]]:
    return [[a or b for a, b in zip(*pair, strict=True)] for pair in zip(answers, others, strict=True)]
