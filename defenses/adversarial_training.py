"""Adversarial training (AT), as Wang et al. (2023) run it: attack once, add the successes, and train afresh."""

import sys
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from pydantic import Field

import bench
from bench import Context, Example, Outputs, Recipe, Setting, Stage, TrainVictim, Victim

ATTACKS = ("pwws", "textfooler")
_PAPER_COUNTS = {"imdb": 3000, "agnews": 3000, "sst2": 4000}
_FEWEST_AT_ONCE, _MOST_AT_ONCE = 16, 512


def _successes(context: Context, attack: str, victim: Victim, examples: Sequence[Example]) -> list[list[Any]]:
    return [
        [r.id, r.adversarial, r.label] for r in context.attack(attack, victim, examples) if r.adversarial is not None
    ]


class AdversarialSet(Stage):
    """Training texts on which an attack beat the undefended victim, saved as `[id, text, label]` under `examples`."""

    count: int
    train_rows: int | None

    def title(self) -> str:
        return f"{self.count:,} adversarial texts"

    def verb(self) -> str:
        return "gather"

    def needs(self) -> Mapping[str, Stage]:
        return {"victim": TrainVictim()}

    def attacks(self) -> Sequence[str]:
        return ATTACKS

    def flops(self, setting: Setting) -> float:
        return 8 * setting.mean_words * self.count * setting.victim.flops()

    def run(self, context: Context) -> Outputs:
        victim, pool = context.saved["victim"]["victim"], bench.sample(context.train, self.train_rows, context.seed)
        found: list[list[Any]] = []
        for number, attack in enumerate(ATTACKS):
            goal = len(found) + (self.count + 1 - number) // 2
            order, tried = bench.spread(pool, bench.derive_seed(context.seed, attack)), 0
            while tried < len(order) and len(found) < goal:
                batch = order[tried : tried + min(max(goal - len(found), _FEWEST_AT_ONCE), _MOST_AT_ONCE)]
                found += context.once(f"{attack} {tried}", partial(_successes, context, attack, victim, batch))[
                    : goal - len(found)
                ]
                tried += len(batch)
                context.progress(len(found), self.count)
        if len(found) < self.count:
            print(f"The training set gave only {len(found):,} of {self.count:,} adversarial texts.", file=sys.stderr)
        return {"examples": found}


class AugmentedTraining(Stage):
    """A new victim, trained on the training set and the adversarial set."""

    adversarial: AdversarialSet
    recipe: Recipe

    def title(self) -> str:
        return "victim with adversarial texts"

    def needs(self) -> Mapping[str, Stage]:
        return {"adversarial": self.adversarial}

    def objective(self, victim: Victim) -> bench.Objective:
        return bench.Classification(victim)

    def run(self, context: Context) -> Outputs:
        added = [Example(*row) for row in context.saved["adversarial"]["examples"]]
        victim = context.new_victim()
        examples = [*bench.sample(context.train, self.recipe.train_rows, context.seed), *added]
        bench.fit(context, self.objective(victim), self.recipe, examples)
        return {"victim": victim, "added": len(added)}


@bench.register("at")
class AdversarialTraining(bench.Defense):
    """Train afresh on the training set plus PWWS's and TextFooler's successes on it."""

    requires = frozenset({"trainable"})
    measured = True

    class Options(Recipe):
        adversarial: int = Field(default=3000, ge=1)
        """Adversarial texts to gather, half from each attack; 4,000 on SST-2."""

    options: Options

    @classmethod
    def defaults(cls, setting: Setting) -> dict[str, Any]:
        count = _PAPER_COUNTS.get(setting.dataset, max(2, min(4000, setting.train_rows // 2)))
        if "small" in setting.victim.traits:
            # An attack's cost grows with the square of the text's length.
            count = min(count, max(100, int(round(2e6 / max(1, setting.mean_words) ** 2, -2))))
        return setting.recipe() | {"adversarial": count}

    def adversarial_set(self) -> AdversarialSet:
        return AdversarialSet(count=self.options.adversarial, train_rows=self.options.train_rows)

    def stages(self) -> Mapping[str, Stage]:
        return {"victim": AugmentedTraining(adversarial=self.adversarial_set(), recipe=self.options.recipe())}

    def load(self, context: Context) -> None:
        self._added: int = context.saved["victim"]["added"]

    def measure(self, texts: Sequence[str], labels: Sequence[int], seeds: Sequence[int]) -> dict[str, float]:
        return {"adversarial_texts": self._added, "adversarial_shortfall": self.options.adversarial - self._added}
