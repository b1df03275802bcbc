"""RMLM's training, in the steps that its variants share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import bench
from bench import Context, HubModel, Outputs, Recipe, Resource, Setting, Stage, TrainVictim

from .corruption import Corruption
from .inference import DETECTION_PASSES, Passes, mean_disagreeing_entropy

if TYPE_CHECKING:
    from .defender import Defender

# For estimates of time alone; all ours.
FALLBACK_VOCABULARY_SIZE = 30_000  # about BERT's, for a model whose configuration gives none
FALLBACK_HIDDEN_SIZE = 768  # BERT-base's
LIMITED_HEAD_SHARE = 0.4  # of the vocabulary
SAMPLING_FLOPS = 50  # for each logit of the head
FINETUNING_COST = 2  # forward passes of the defender, for each text of stage 1
JOINT_TRAINING_COST = 5  # forward passes of the defender, for each text of stage 2


class DefenderModel(bench.Options):
    """Which masked LM, how much of a text it reads, and how wide its head is."""

    name: str
    head: Literal["full", "limited"]
    max_length: int

    def resource(self) -> HubModel:
        """The masked LM's files."""
        return HubModel(self.name, masked_lm=True)

    def encoder(self, pairs: bool = False) -> Callable[[Sequence[str]], Sequence[Sequence[int]]]:
        """A function from texts to their token ids, cleaned and cut as a victim's are."""
        return bench.hub_encoder(self.resource().tokenizer(), self.max_length, cleaned=True, pairs=pairs)

    def stock(self, context: Context) -> Defender:
        """The defender before any fine-tuning. A limited head covers the training set's tokens."""
        from .defender import Defender

        if self.head == "full":
            return Defender(self.name).to(context.device)
        encode = self.encoder(context.setting.pairs)
        rows = encode([example.text for example in context.train])
        inner_tokens = {token for row in rows for token in row[1:-1]}
        return Defender(self.name, sorted(inner_tokens)).to(context.device)

    def restore(self, outputs: Outputs, device: str) -> Defender:
        """The defender that a stage saved in `outputs`."""
        from .defender import Defender

        return Defender.from_state(self.name, outputs["defender"], device)

    def flops(self, setting: Setting) -> float:
        """Roughly one pass over a text, most of it in the head if the model is small."""
        config = self.resource().config()
        tokens = setting.typical_tokens(self.max_length)
        columns = config.get("vocab_size", FALLBACK_VOCABULARY_SIZE)
        if self.head == "limited":
            columns *= LIMITED_HEAD_SHARE
        flops_per_logit = 2 * config.get("hidden_size", FALLBACK_HIDDEN_SIZE) + SAMPLING_FLOPS
        return float(self.resource().flops(tokens) + tokens * columns * flops_per_logit)


class DefenderTraining(Stage):
    """Stage 1, saved as `defender`. It does not involve the victim."""

    uses_victim = False
    model: DefenderModel
    corruption: Corruption
    copy_share: float
    recipe: Recipe

    def title(self) -> str:
        if self.corruption.mix == "mlm":
            return "RMLM's defender with MLM masking"
        return "RMLM's defender"

    def needs(self) -> Mapping[str, Stage]:
        return self.corruption.stages()

    def resources(self) -> Sequence[Resource]:
        return [self.model.resource()]

    def flops(self, setting: Setting) -> float:
        return FINETUNING_COST * self.model.flops(setting) * self.recipe.texts_seen(setting.train_rows)

    def run(self, context: Context) -> Outputs:
        from .objectives import Restoration

        defender = self.model.stock(context)
        corruptor = self.corruption.corruptor(context, defender.lm.tokenizer)
        pairs = context.setting.pairs
        objective = Restoration(defender, self.model.encoder(pairs), corruptor, self.copy_share, pairs)
        bench.fit(context, objective, self.recipe)
        return {"defender": defender}


class JointTraining(Stage):
    """Stage 2, saved as `victim` and `defender`. Without `finetuned` it starts from the stock masked LM."""

    version = 2

    model: DefenderModel
    corruption: Corruption
    undefended: TrainVictim
    finetuned: DefenderTraining | None
    head_rate: float
    recipe: Recipe

    def title(self) -> str:
        title = "RMLM's victim and defender jointly"
        if self.corruption.mix == "mlm":
            title += " with MLM masking"
        if self.finetuned is None:
            title += " from the stock model"
        return title

    def needs(self) -> Mapping[str, Stage]:
        stages: dict[str, Stage] = {"victim": self.undefended, **self.corruption.stages()}
        if self.finetuned is not None:
            stages["defender"] = self.finetuned
        return stages

    def resources(self) -> Sequence[Resource]:
        return [self.model.resource()]

    def victim_options(self) -> Mapping[str, Any]:
        return self.undefended.changes

    def flops(self, setting: Setting) -> float:
        texts = self.recipe.texts_seen(setting.train_rows)
        defender_flops = JOINT_TRAINING_COST * self.model.flops(setting) * texts
        return super().flops(setting) + defender_flops

    def run(self, context: Context) -> Outputs:
        from .objectives import Joint

        victim = context.saved["victim"]["victim"]
        if self.finetuned is None:
            defender = self.model.stock(context)
        else:
            defender = self.model.restore(context.saved["defender"], context.device)
        corruptor = self.corruption.corruptor(context, defender.lm.tokenizer)
        objective = Joint(victim, defender, corruptor, self.head_rate, self.recipe.precision)
        bench.fit(context, objective, self.recipe)
        return {"victim": victim, "defender": defender}


class Threshold(Stage):
    """The detection threshold for one way of running the pair, from clean training texts, saved as `threshold`."""

    joint: JointTraining
    corruption: Corruption
    shared: bool
    rows: int | None

    def title(self) -> str:
        pair = self.joint.title().replace(" jointly", "")
        return f"the threshold at rate {self.corruption.rate:g} for {pair}"

    def verb(self) -> str:
        return "compute"

    def needs(self) -> Mapping[str, Stage]:
        return {"joint": self.joint, **self.corruption.stages()}

    def resources(self) -> Sequence[Resource]:
        return self.joint.resources()

    def victim_options(self) -> Mapping[str, Any]:
        return self.joint.victim_options()

    def flops(self, setting: Setting) -> float:
        rows = min(self.rows or setting.train_rows, setting.train_rows)
        pass_flops = setting.victim.flops() + self.joint.model.flops(setting)
        return DETECTION_PASSES * rows * pass_flops

    def run(self, context: Context) -> Outputs:
        victim = context.saved["joint"]["victim"]
        defender = self.joint.model.restore(context.saved["joint"], context.device)
        corruptor = self.corruption.corruptor(context, defender.lm.tokenizer)
        passes = Passes(victim, corruptor, defender.sampler(self.joint.recipe.precision), self.shared)

        examples = bench.sample(context.train, self.rows, context.seed)
        texts = [example.text for example in examples]
        seeds = [bench.derive_seed("threshold", context.seed, example.id) for example in examples]
        with victim.frozen():
            probs = passes.probs(texts, seeds, DETECTION_PASSES)
        return {"threshold": mean_disagreeing_entropy(probs)}
