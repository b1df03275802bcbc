"""The interface of a defense."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from pydantic import PrivateAttr

from bench.core.component import Method
from bench.core.context import Context, Outputs
from bench.core.gradients import EditScores, GradientQuery
from bench.core.hashing import derive_seed, digest
from bench.core.pairs import PAIR_SEPARATOR, join_pair, split_pair
from bench.core.prediction import Prediction
from bench.core.reading import Reading
from bench.core.resource import Resource
from bench.core.source import code_version, is_built_in
from bench.core.stage import Stage, TrainVictim
from bench.core.straight_through import straight_through
from bench.core.victim import Victim


class Defense(Method):
    """Whatever stands between a text and its label. A subclass defines `predict` or `rewrite`; the rest is optional.

    The harness calls `check`, runs the `stages`, calls `load`, and then calls `predict` for each batch of queries.
    """

    kind = "defense"
    name = "undefended"
    randomized: bool = False
    """True if answers depend on `seeds`. They are then never cached, and hits are confirmed by fresh draws."""
    passes: float = 1
    """Passes through the victim for each text. It only feeds estimates of time."""
    own_passes: int = 0
    """A counter, to which a defense with a model of its own adds the texts that it passes through that model."""
    measured: bool = False
    """True if `measure` has something to report."""
    never_acted: bool = False
    """Set it in `load` if the method never came into play, so that the model is undefended. Its cells are flagged."""
    rewrites_cheaply: bool = False
    """True if `rewrite` costs little beside the victim. Gradients then allow for what it makes of each edit."""
    victim: Victim
    """The trained, undefended model, unless a stage saves another under the name `victim`. Set before `load`."""

    def predict(self, texts: Sequence[str], seeds: Sequence[int]) -> Prediction:
        """Classify texts. By default the victim classifies what `rewrite` makes of them.

        Args:
            texts: A batch of texts. No answer may depend on the rest of the batch. If `setting.pairs` is true, each
                is a sentence pair, which `split_pair` takes apart and the victim must be given whole.
            seeds: One for each text, and the only source of randomness for its answer.

        Returns:
            The probabilities of the classes for each text, and which texts are rejected.
        """
        return self.victim.predict(apply_rewrite(self, texts, seeds))

    def predict_for(self, texts: Sequence[str], seeds: Sequence[int], reading: Reading) -> Prediction:
        """Classify texts for a caller that needs less than `predict` gives. It only saves time.

        Only Parrybench's own versions are called, as `EnsembleDefense`'s is: a plug-in that could tell a search from a
        verdict could mislead one of them. Nor is one called in a subclass that overrides `predict`.

        Args:
            texts: A batch of texts, as for `predict`.
            seeds: One for each text.
            reading: What the caller needs.

        Returns:
            An answer that agrees with that of `predict` as far as `reading` asks. By default it is that answer.
        """
        return self.predict(texts, seeds)

    def rewrite(self, texts: Sequence[str], seeds: Sequence[int]) -> Sequence[str]:
        """Change texts before the victim sees them. A defense that does no more can stand in front of another.

        Args:
            texts: A batch of texts. The two of a sentence pair come as separate texts.
            seeds: One for each text, and the only source of randomness for its rewriting.

        Returns:
            One text for each, in order.
        """
        return texts

    def edit_scores(self, queries: Sequence[GradientQuery]) -> Sequence[EditScores]:
        """Give the gradients of a differentiable stand-in for `predict`, as first-order scores of edits.

        By default they are the victim's, passed straight through `rewrite`. A defense with a `predict` of its own
        should override this too; otherwise its cells say that the gradients are the victim's.

        Args:
            queries: A batch of texts, each with its true class, its edits and the seeds of the draws to average.

        Returns:
            For each, the stand-in's margin and a score for each edit.
        """
        if not self.defines("rewrite"):
            return self.victim.edit_scores(queries)
        return straight_through(queries, partial(apply_rewrite, self), self.victim.edit_scores, self.rewrites_cheaply)

    def train(self, context: Context) -> Outputs:
        """Learn what the defense needs. This step is optional, and runs once the undefended victim is trained.

        Args:
            context: The training data, the device and the seed.

        Returns:
            What to store, by name. `load` finds it in `context.saved["train"]`.
        """
        return {}

    def stages(self) -> Mapping[str, Stage]:
        """List the training that this defense needs. Override it to share steps with other defenses.

        Returns:
            Stages by the name under which `load` finds their outputs. One of them must save a `victim`.
        """
        stages: dict[str, Stage] = {"victim": TrainVictim()}
        if self.defines("train"):
            stages["train"] = OwnTraining.of(self)
        return stages

    def load(self, context: Context) -> None:
        """Get ready to predict. This may happen in another process than the training did.

        Args:
            context: The device, and the stages' outputs in `context.saved`. It holds no data.
        """

    def visible(self, text: str) -> str:
        """A prefix of `text` that alone decides a deterministic answer. Texts that share it are scored once."""
        if self.defines("predict") or self.defines("rewrite"):
            return text
        return self.victim.visible(text)

    def measure(self, texts: Sequence[str], labels: Sequence[int], seeds: Sequence[int]) -> Mapping[str, float]:
        """Compute further metrics of this defense. It is called only if `measured` is true.

        Args:
            texts: The clean texts of the attacked sample.
            labels: The index of each text's true class.
            seeds: One for each text.

        Returns:
            Values by the name under which results show them.
        """
        return {}

    def wrapped(self) -> Sequence["Defense"]:
        """The defenses that this one calls, as a `WrappingDefense` does. They are part of its identity."""
        return ()

    @classmethod
    def defines(cls, method: str) -> bool:
        """Whether this class overrides the method of `Defense` that has this name."""
        return getattr(cls, method) is not getattr(Defense, method)


def has_shortcuts(defense: Defense) -> bool:
    """Whether it has a built-in `predict_for` that was written for its own `predict`, and not for a base class's."""
    if vars(defense).keys() & {"predict", "predict_for"}:
        return False
    for cls in type(defense).__mro__:
        if "predict_for" in vars(cls):
            return cls is not Defense and is_built_in(cls)
        if "predict" in vars(cls):
            break
    return False


def with_wrapped(defenses: Iterable[Defense]) -> list[Defense]:
    """Each defense, followed by those inside it, however deep."""
    return [part for defense in defenses for part in (defense, *with_wrapped(defense.wrapped()))]


def defense_code_version(defense: Defense) -> str:
    """The `code_version` of its class, combined with those of any defenses inside it."""
    versions = [code_version(type(part)) for part in with_wrapped([defense])]
    return versions[0] if len(versions) == 1 else digest(versions)


def stage_with_victim(defense: Defense, saved: Mapping[str, Outputs]) -> str:
    """The name of the last stage that saved a `victim`, which is the defense's. Raises `ValueError` if none did."""
    names = [name for name, outputs in saved.items() if "victim" in outputs]
    if not names:
        raise ValueError(f"no stage of {defense.name} saves a `victim`; add TrainVictim() to its stages")
    return names[-1]


def apply_rewrite(defense: Defense, texts: Sequence[str], seeds: Sequence[int]) -> Sequence[str]:
    """Call `defense.rewrite`. A pair's texts are rewritten apart, so that no rewriting can lose their boundary."""
    if not defense.defines("rewrite") or not defense.setting.pairs:
        return defense.rewrite(texts, seeds)
    first_texts, second_texts = [], []
    for text in texts:
        first, second = split_pair(text)
        first_texts.append(first)
        second_texts.append(second)
    new_firsts = _rewrite_first_texts(defense, first_texts, seeds)
    new_seconds = defense.rewrite(second_texts, seeds)
    return [join_pair(first, second) for first, second in zip(new_firsts, new_seconds, strict=True)]


def _rewrite_first_texts(defense: Defense, texts: Sequence[str], seeds: Sequence[int]) -> list[str]:
    if defense.randomized:
        # Seeds of their own, so that a pair's two draws are independent.
        rewritten = defense.rewrite(texts, [derive_seed("first text", seed) for seed in seeds])
    else:
        # An attack's queries share their first text, which is rewritten once.
        seed_of = dict(zip(texts, seeds, strict=True))
        distinct = defense.rewrite(list(seed_of), list(seed_of.values()))
        new_text_of = dict(zip(seed_of, distinct, strict=True))
        rewritten = [new_text_of[text] for text in texts]
    return [text.replace(PAIR_SEPARATOR.strip(), "") for text in rewritten]


class OwnTraining(Stage):
    """A defense's `train` method as a stage."""

    defense: str
    """The defense's registered name."""
    options: dict[str, Any]
    """All of its options, since any of them may affect the training."""
    _owner: Defense = PrivateAttr()

    @classmethod
    def of(cls, owner: Defense) -> "OwnTraining":
        """The stage that runs `owner.train`."""
        stage = cls(defense=owner.name, options=owner.options.plain())
        stage._owner = owner
        return stage

    @property
    def owner(self) -> Defense:
        """The defense whose `train` this stage runs."""
        return self._owner

    def needs(self) -> Mapping[str, Stage]:
        return {"victim": TrainVictim()}

    def resources(self) -> Sequence[Resource]:
        return self._owner.resources()

    def title(self) -> str:
        return self._owner.label

    def run(self, context: Context) -> Outputs:
        self._owner.victim = context.saved["victim"]["victim"]
        return self._owner.train(context) or {}
