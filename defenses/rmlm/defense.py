"""What RMLM and its ablations have in common."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray

import bench
from bench import (
    Context,
    EditScores,
    GradientQuery,
    HubModel,
    InputError,
    Prediction,
    Reading,
    Recipe,
    Resource,
    Setting,
    Stage,
    TrainVictim,
)

from .corruption import Corruption
from .inference import DETECTION_PASSES, Passes, detect, needs_second_pass
from .options import RmlmOptions, default_options, defender_defaults
from .stages import DefenderModel, DefenderTraining, JointTraining, Threshold
from .table import LookupTable

#: The training settings that stage 1 takes from the joint stage.
SHARED_TRAINING_OPTIONS = {"batch_size", "warmup", "group_by_length", "train_rows", "micro_batch", "precision"}


class RmlmFamily(bench.Defense):
    """The class attributes say which parts a variant uses. Variants whose stages are equal share their weights.

    Paper: https://aclanthology.org/2023.acl-long.155.pdf
    """

    family = "noise"
    paper = "https://aclanthology.org/2023.acl-long.155.pdf"
    requires = frozenset({"trainable", "wordpiece"})
    #: Whether the victim and defender are the jointly trained pair, or the plain victim and the stage-1 defender.
    joint: ClassVar[bool] = True
    #: Whether joint training starts from the stage-1 defender, or from the stock masked LM.
    finetunes: ClassVar[bool] = True
    #: Whether BERT's own masking takes the place of the lookup table.
    masks_like_bert: ClassVar[bool] = False
    #: Whether a query's tokens are corrupted.
    transforms: ClassVar[bool] = True
    #: Whether the defender resamples them.
    defends: ClassVar[bool] = True
    #: Which disagreements of two passes are rejected: the confident ones, or all. With "none" there is one pass.
    detection: ClassVar[Literal["threshold", "always", "none"]] = "threshold"

    Options = RmlmOptions
    options: RmlmOptions

    @classmethod
    def defaults(cls, setting: Setting) -> dict[str, Any]:
        return default_options(setting)

    @classmethod
    def make(cls, setting: Setting, given: Mapping[str, Any] | None = None) -> Self:
        """A defender that the user names brings its own defaults for stage 1, which the label then shows."""
        defense = super().make(setting, given)
        if "defender" not in defense.changed:
            return defense
        defaults = defender_defaults(setting, defense.options.defender)
        defense = super().make(setting, {**defaults, **(given or {})})
        # So must a value that overrides one of them, or the label would stand for other options.
        values = defense.options.plain()
        defense.changed |= {name: values[name] for name in defaults if values[name] != defaults[name]}
        return defense

    # Unlike a plain property, a cached one can be assigned to, as `Defense`'s attributes can.
    @cached_property
    def randomized(self) -> bool:  # type: ignore[override]
        return self.transforms or self.defends

    @cached_property
    def measured(self) -> bool:  # type: ignore[override]
        return self.transforms or self.defends

    @cached_property
    def passes(self) -> float:  # type: ignore[override]
        """The arithmetic of one query, in passes through the victim."""
        cost_of_pass = 1.0
        if self.defends:
            cost_of_pass += self._model.flops(self.setting) / self.setting.victim.flops()
        return cost_of_pass * self._pass_count

    def inapplicable(self) -> str | None:
        victim = self.setting.victim
        if "finished" in victim.traits and self.options.defender == getattr(victim.options, "model", None):
            return f"{self.name} needs defender=, a masked LM with the classifier's vocabulary, such as its base model"
        return super().inapplicable()

    def check(self) -> None:
        victim = self.setting.victim
        defender = self.options.defender
        victim_model = getattr(victim.options, "model", defender)
        if victim_model != defender and HubModel(victim_model).vocabulary() != HubModel(defender).vocabulary():
            raise InputError(
                f"{self.name}: {defender} does not have {victim.label}'s vocabulary. Set defender= to one that has."
            )
        limit = HubModel(defender).max_tokens()
        if self._model.max_length > limit:
            raise InputError(
                f"{self.name}: {defender} reads at most {limit} tokens. Set the victim's max_length={limit}."
            )
        if self.options.threshold is not None and self.detection != "threshold":
            raise InputError(f"{self.name} has no threshold to set. Use rmlm:threshold={self.options.threshold:g}.")

    def resources(self) -> Sequence[Resource]:
        return [self._model.resource()]

    def stand_ins(self) -> Sequence[str]:
        if self.options.head == "limited" and (self.joint or self.defends):
            return ["head=limited lets tokens outside the training set through untouched, which weakens RMLM"]
        return ()

    def stages(self) -> Mapping[str, Stage]:
        options = self.options
        stages: dict[str, Stage] = {}
        if self.transforms:
            stages.update(self._inference_corruption().stages())

        if not self.joint:
            stages["victim"] = self._victim_training()
            if self.defends:
                stages["defender"] = self._defender_training()
            return stages

        joint = self._joint_training()
        stages["joint"] = joint
        if self.detection == "threshold" and options.threshold is None:
            stages["threshold"] = Threshold(
                joint=joint,
                corruption=self._inference_corruption(),
                shared=options.samples == "shared",
                rows=options.threshold_rows,
            )
        return stages

    def load(self, context: Context) -> None:
        corruptor = None
        if self.transforms:
            tokenizer = self._model.resource().tokenizer()
            corruptor = self._inference_corruption().corruptor(context, tokenizer)

        self._defender = None
        sampler = None
        if self.defends:
            saved = context.saved["joint" if self.joint else "defender"]
            self._defender = self._model.restore(saved, context.device)
            sampler = self._defender.sampler(self.options.precision)

        self._inference = Passes(self.victim, corruptor, sampler, shared=self.options.samples == "shared")
        self._threshold = self._choose_threshold(context)

    def predict(self, texts: Sequence[str], seeds: Sequence[int]) -> Prediction:
        return self._answer(self._inference, texts, seeds)

    def predict_for(self, texts: Sequence[str], seeds: Sequence[int], reading: Reading) -> Prediction:
        passes = replace(self._inference, exact=reading.exact)
        if reading.rejections or self.detection == "none":
            return self._answer(passes, texts, seeds)
        first_pass = self._run(passes, texts, seeds, count=1)
        probs = first_pass.repeat(DETECTION_PASSES, axis=1)
        unsure = np.flatnonzero(needs_second_pass(first_pass, self._threshold)).tolist()
        if unsure:
            unsure_texts = [texts[index] for index in unsure]
            unsure_seeds = [seeds[index] for index in unsure]
            probs[unsure, 1:] = self._run(passes, unsure_texts, unsure_seeds, count=1, first=1)
        return detect(probs, self._threshold)

    def _answer(self, passes: Passes, texts: Sequence[str], seeds: Sequence[int]) -> Prediction:
        probs = self._run(passes, texts, seeds, self._pass_count)
        if self.detection == "none":
            return Prediction(probs[:, 0])
        return detect(probs, self._threshold)

    def _run(
        self, passes: Passes, texts: Sequence[str], seeds: Sequence[int], count: int, first: int = 0
    ) -> NDArray[np.float64]:
        if self.defends:
            self.own_passes += len(texts) * count
        return passes.probs(texts, seeds, count, first)

    def edit_scores(self, queries: Sequence[GradientQuery]) -> Sequence[EditScores]:
        if not self.randomized:
            return self.victim.edit_scores(queries)
        from .gradients import Relaxation

        relaxation = Relaxation(replace(self._inference, sampler=None), self._defender)
        return [relaxation.edit_scores(query) for query in queries]

    def visible(self, text: str) -> str:
        return self.victim.visible(text)

    def measure(self, texts: Sequence[str], labels: Sequence[int], seeds: Sequence[int]) -> dict[str, float]:
        """The percentage of tokens that a pass changes, and the detection threshold."""
        return self._inference.changed_shares(texts, seeds) | {"threshold": self._threshold}

    @property
    def _pass_count(self) -> int:
        return 1 if self.detection == "none" else DETECTION_PASSES

    @property
    def _model(self) -> DefenderModel:
        max_length = self.setting.victim.max_length or self.setting.max_length
        return DefenderModel(name=self.options.defender, head=self.options.head, max_length=max_length)

    def _corruption(self, rate: float | None = None, width: int | None = None) -> Corruption:
        """The transformation. An s or k that is None is the joint stage's."""
        options = self.options
        rate = options.rate if rate is None else rate
        width = options.width if width is None else width
        if self.masks_like_bert:
            return Corruption(rate=rate, mix="mlm", table=None)
        table = LookupTable(model=options.defender, width=width, synonyms=options.synonyms)
        return Corruption(rate=rate, mix=options.mix, table=table)

    def _inference_corruption(self) -> Corruption:
        return self._corruption(self.options.inference_rate, self.options.inference_width)

    def _victim_training(self) -> TrainVictim:
        """The undefended victim. One that reads words is built anew over the defender's WordPieces."""
        victim = self.setting.victim
        if "transformer" in victim.traits:
            return TrainVictim()
        wanted = {"wordpieces": self.options.defender}
        if self.options.embeddings == "code":
            wanted["embeddings"] = "code"
        # A victim that has these options already shares its weights with `none`.
        changes = {key: value for key, value in wanted.items() if getattr(victim.options, key, None) != value}
        return TrainVictim(changes=changes)

    def _defender_training(self) -> DefenderTraining:
        options = self.options
        shared = options.model_dump(include=SHARED_TRAINING_OPTIONS)
        recipe = Recipe(epochs=options.defender_epochs, learning_rate=options.defender_rate, **shared)
        corruption = self._corruption(options.stage1_rate, options.stage1_width)
        return DefenderTraining(model=self._model, corruption=corruption, copy_share=options.copy_share, recipe=recipe)

    def _joint_training(self) -> JointTraining:
        return JointTraining(
            model=self._model,
            corruption=self._corruption(),
            undefended=self._victim_training(),
            finetuned=self._defender_training() if self.finetunes else None,
            head_rate=self.options.head_rate,
            recipe=self.options.recipe(),
        )

    def _choose_threshold(self, context: Context) -> float:
        if "threshold" in context.saved:
            return float(context.saved["threshold"]["threshold"])
        if self.options.threshold is not None:
            return self.options.threshold
        return math.inf
