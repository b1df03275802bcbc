"""RMLM's training, in the steps that its variants share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import bench
from bench import Context, HubModel, Outputs, Recipe, Resource, Setting, Stage, TrainVictim

from .corruption import Corruption
from .inference import Passes, mean_disagreeing_entropy

if TYPE_CHECKING:
    from .defender import Defender


class DefenderModel(bench.Options):
    """Which masked LM, how much of a text it reads, and how wide its head is."""

    name: str
    head: Literal["full", "limited"]
    max_length: int

    def resource(self) -> HubModel:
        return HubModel(self.name, masked_lm=True)

    def encoder(self) -> Any:
        return bench.hub_encoder(self.resource().tokenizer(), self.max_length, cleaned=True)

    def stock(self, context: Context) -> Defender:
        from .defender import Defender

        if self.head == "full":
            return Defender(self.name).to(context.device)
        used = {token for row in self.encoder()([example.text for example in context.train]) for token in row[1:-1]}
        return Defender(self.name, sorted(used)).to(context.device)

    def restored(self, outputs: Outputs, device: str) -> Defender:
        from .defender import Defender

        return Defender.restored(self.name, outputs["defender"], device)

    def flops(self, setting: Setting) -> float:
        """Roughly one pass over a text, most of it in the head if the model is small."""
        tokens, config = setting.typical_tokens(self.max_length), self.resource().config()
        columns = config.get("vocab_size", 30_000) * (1 if self.head == "full" else 0.4)
        return float(self.resource().flops(tokens) + tokens * columns * (2 * config.get("hidden_size", 768) + 50))


class DefenderTraining(Stage):
    """Stage 1, saved as `defender`. It does not involve the victim."""

    uses_victim = False
    model: DefenderModel
    corruption: Corruption
    copy_share: float
    recipe: Recipe

    def title(self) -> str:
        return "RMLM's defender" + " with MLM masking" * (self.corruption.mix == "mlm")

    def needs(self) -> Mapping[str, Stage]:
        return self.corruption.stages()

    def resources(self) -> Sequence[Resource]:
        return [self.model.resource()]

    def flops(self, setting: Setting) -> float:
        return 2 * self.model.flops(setting) * self.recipe.texts_seen(setting.train_rows)

    def run(self, context: Context) -> Outputs:
        from .objectives import Restoring

        defender = self.model.stock(context)
        corruptor = self.corruption.corruptor(context, defender.lm.tokenizer)
        bench.fit(context, Restoring(defender, self.model.encoder(), corruptor, self.copy_share), self.recipe)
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
        start = " with MLM masking" * (self.corruption.mix == "mlm") + " from the stock model" * (
            self.finetuned is None
        )
        return f"RMLM's victim and defender jointly{start}"

    def needs(self) -> Mapping[str, Stage]:
        return {
            "victim": self.undefended,
            **self.corruption.stages(),
            **({"defender": self.finetuned} if self.finetuned else {}),
        }

    def resources(self) -> Sequence[Resource]:
        return [self.model.resource()]

    def victim_options(self) -> Mapping[str, Any]:
        return self.undefended.changes

    def flops(self, setting: Setting) -> float:
        return super().flops(setting) + 5 * self.model.flops(setting) * self.recipe.texts_seen(setting.train_rows)

    def run(self, context: Context) -> Outputs:
        from .objectives import Joint

        victim, model = context.saved["victim"]["victim"], self.model
        defender = model.restored(context.saved["defender"], context.device) if self.finetuned else model.stock(context)
        corruptor = self.corruption.corruptor(context, defender.lm.tokenizer)
        bench.fit(context, Joint(victim, defender, corruptor, self.head_rate), self.recipe)
        return {"victim": victim, "defender": defender}


class Threshold(Stage):
    """The detection threshold for one way of running the pair, from clean training texts, saved as `threshold`."""

    joint: JointTraining
    corruption: Corruption
    shared: bool
    rows: int | None

    def title(self) -> str:
        return f"the threshold at rate {self.corruption.rate:g} for {self.joint.title().replace(' jointly', '')}"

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
        return 2 * rows * (setting.victim.flops() + self.joint.model.flops(setting))

    def run(self, context: Context) -> Outputs:
        victim = context.saved["joint"]["victim"]
        defender = self.joint.model.restored(context.saved["joint"], context.device)
        passes = Passes(
            victim, self.corruption.corruptor(context, defender.lm.tokenizer), defender.sampler(), self.shared
        )
        examples = bench.sample(context.train, self.rows, context.seed)
        seeds = [bench.derive_seed("threshold", context.seed, example.id) for example in examples]
        with victim.frozen():
            return {"threshold": mean_disagreeing_entropy(passes.probs([e.text for e in examples], seeds, 2))}
