"""What RMLM and its ablations have in common."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

from pydantic import Field

import bench
from bench import Context, HubModel, InputError, Prediction, Recipe, Resource, Setting, Stage, TrainVictim

from .corruption import Corruption
from .inference import Passes, detect
from .stages import DefenderModel, DefenderTraining, JointTraining, Threshold
from .table import LookupTable

_LONG_TEXTS = ("imdb", "agnews")


class RmlmFamily(bench.Defense):
    """The class attributes say which parts a variant uses. Variants whose stages are equal share their weights."""

    requires = frozenset({"trainable", "wordpiece"})
    #: Whether the victim and defender are the jointly trained pair, or the plain victim and the stage-1 defender.
    joint: ClassVar[bool] = True
    finetunes: ClassVar[bool] = True
    masks_like_bert: ClassVar[bool] = False
    transforms: ClassVar[bool] = True
    defends: ClassVar[bool] = True
    detection: ClassVar[Literal["threshold", "always", "none"]] = "threshold"

    class Options(Recipe):
        """The training settings are those of the joint stage."""

        rate: float = Field(default=0.15, ge=0, le=1)
        """s, the share of tokens selected for transformation; 0.25 on IMDB and AG's News."""
        width: int = Field(default=16, ge=1, le=1024)
        """k, the lookup table's width; 32 on IMDB and AG's News."""
        inference_rate: float | None = Field(default=None, ge=0, le=1)
        """s at inference alone; 0.1 for BERT on IMDB. Retrains nothing."""
        inference_width: int | None = Field(default=None, ge=1, le=1024)
        """k at inference alone. Retrains nothing."""
        threshold: float | None = Field(default=None, ge=0)
        """τ in nats, instead of the computed one. Retrains nothing."""
        threshold_rows: int | None = Field(default=None, ge=1)
        """Compute τ from only this many training texts."""
        samples: Literal["independent", "shared"] = "independent"
        """Transform afresh for each of the two passes, as the authors' code does, or once, as the paper says."""
        defender: str = bench.BERT_BASE
        """A masked LM with the victim's vocabulary. By default a transformer victim's own model."""
        head: Literal["full", "limited"] = "full"
        """Let the defender produce any token, or only those of the training set, which is faster."""
        synonyms: Literal["wordnet", "embedding"] = "wordnet"
        """Fill the table from WordNet, or with neighbours in the defender's embeddings."""
        mix: Literal["paper", "code"] = "paper"
        """The shares of the five operations: the paper's, or those that the authors' code yields."""
        defender_epochs: int = Field(default=100, ge=1)
        """Epochs of stage 1."""
        defender_rate: float = Field(default=3e-5, gt=0, allow_inf_nan=False)
        """The learning rate of stage 1."""
        copy_share: float = Field(default=0, ge=0, le=1)
        """Share of the unselected positions that stage 1 scores too. Without it a small defender forgets to copy."""
        head_rate: float = Field(default=1e-5, ge=0, allow_inf_nan=False)
        """The learning rate of the defender's head in the joint stage."""

    options: Options

    @classmethod
    def defaults(cls, setting: Setting) -> dict[str, Any]:
        victim = setting.victim
        transformer = "transformer" in victim.traits
        defaults = setting.recipe(epochs=20) | ({"rate": 0.25, "width": 32} if setting.dataset in _LONG_TEXTS else {})
        if transformer:
            defaults["defender"] = getattr(victim.options, "model", bench.BERT_BASE)
            defaults["inference_rate"] = 0.1 if setting.dataset == "imdb" else None
        if "small" in victim.traits:
            epochs = math.ceil(defaults["epochs"] * 2 / 3)
            defaults |= {"epochs": epochs, "defender_epochs": epochs, "defender_rate": 2e-4, "copy_share": 0.25}
        return defaults

    def check(self) -> None:
        victim, name = self.setting.victim, self.options.defender
        own = getattr(victim.options, "model", name)
        if own != name and HubModel(own).vocabulary() != HubModel(name).vocabulary():
            raise InputError(
                f"{self.name}: {name} does not have {victim.label}'s vocabulary. Set defender= to one that has."
            )
        if self._model.max_length > (limit := HubModel(name).max_tokens()):
            raise InputError(f"{self.name}: {name} reads at most {limit} tokens. Set the victim's max_length={limit}.")
        if self.options.threshold is not None and self.detection != "threshold":
            raise InputError(f"{self.name} has no threshold to set. Use rmlm:threshold={self.options.threshold:g}.")
        self.randomized = self.measured = self.transforms or self.defends
        per_pass = 1 + self.defends * self._model.flops(self.setting) / victim.flops()
        self.passes = per_pass * (1 if self.detection == "none" else 2)

    def resources(self) -> Sequence[Resource]:
        return [self._model.resource()]

    @property
    def _model(self) -> DefenderModel:
        max_length = self.setting.victim.max_length or self.setting.max_length
        return DefenderModel(name=self.options.defender, head=self.options.head, max_length=max_length)

    def _corruption(self, inference: bool) -> Corruption:
        options = self.options
        rate = options.inference_rate if inference and options.inference_rate is not None else options.rate
        if self.masks_like_bert:
            return Corruption(rate=rate, mix="mlm", table=None)
        width = (inference and options.inference_width) or options.width
        table = LookupTable(model=options.defender, width=width, synonyms=options.synonyms)
        return Corruption(rate=rate, mix=options.mix, table=table)

    def stages(self) -> Mapping[str, Stage]:
        options, model, training = self.options, self._model, self._corruption(inference=False)
        own_pieces = "transformer" in self.setting.victim.traits
        plain = TrainVictim(changes={} if own_pieces else {"wordpieces": options.defender})
        recipe = Recipe(
            epochs=options.defender_epochs,
            learning_rate=options.defender_rate,
            **options.model_dump(
                include={"batch_size", "warmup", "group_by_length", "train_rows", "micro_batch", "precision"}
            ),
        )
        defender = DefenderTraining(model=model, corruption=training, copy_share=options.copy_share, recipe=recipe)
        stages = dict(self._corruption(inference=True).stages()) if self.transforms else {}
        if not self.joint:
            return stages | {"victim": plain} | ({"defender": defender} if self.defends else {})
        stages["joint"] = joint = JointTraining(
            model=model,
            corruption=training,
            undefended=plain,
            finetuned=defender if self.finetunes else None,
            head_rate=options.head_rate,
            recipe=options.recipe(),
        )
        if self.detection == "threshold" and options.threshold is None:
            shared, rows = options.samples == "shared", options.threshold_rows
            stages["threshold"] = Threshold(
                joint=joint, corruption=self._corruption(inference=True), shared=shared, rows=rows
            )
        return stages

    def load(self, context: Context) -> None:
        saved, model = context.saved, self._model
        corruptor = sampler = None
        if self.transforms:
            corruptor = self._corruption(inference=True).corruptor(context, model.resource().tokenizer())
        if self.defends:
            sampler = model.restored(saved["joint" if self.joint else "defender"], context.device).sampler()
        self._passes = Passes(self.victim, corruptor, sampler, self.options.samples == "shared")
        given = math.inf if self.options.threshold is None else self.options.threshold
        self._threshold: float = saved["threshold"]["threshold"] if "threshold" in saved else given

    def predict(self, texts: Sequence[str], seeds: Sequence[int]) -> Prediction:
        self.own_passes += self.defends * len(texts) * (1 if self.detection == "none" else 2)
        if self.detection == "none":
            return Prediction(self._passes.probs(texts, seeds, 1)[:, 0])
        return detect(self._passes.probs(texts, seeds, 2), self._threshold)

    def visible(self, text: str) -> str:
        return self.victim.visible(text)

    def measure(self, texts: Sequence[str], labels: Sequence[int], seeds: Sequence[int]) -> dict[str, float]:
        return self._passes.changed_shares(texts, seeds) | {"threshold": self._threshold}
