"""What data sets, victims, defenses and attacks have in common."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

from bench.core.options import Options as BaseOptions
from bench.core.options import plain
from bench.core.recipe import Recipe
from bench.core.resource import Resource
from bench.core.spec import Spec

if TYPE_CHECKING:
    from bench.core.victim import Victim


@dataclass(frozen=True)
class Setting:
    """The data set and victim that a component is used with, on which its defaults may depend."""

    dataset: str = ""
    classes: tuple[str, ...] = ()
    max_length: int = 128
    train_rows: int = 0
    mean_words: float = 0
    chosen_victim: Victim | None = None

    @property
    def victim(self) -> Victim:
        """The victim, with its options but without weights."""
        assert self.chosen_victim is not None, "data sets and victims are made before a victim is chosen"
        return self.chosen_victim

    def typical_tokens(self, limit: int) -> float:
        """About how many tokens of a typical text a model reads, if it reads at most `limit`."""
        return min(limit, 1.2 * self.mean_words + 2)

    def recipe(self, **paper: Any) -> dict[str, Any]:
        """Default training settings for a defense that trains the victim.

        They are the victim's own. For a full-size transformer the method's `paper` settings replace them, except
        for those that the user set on the victim.
        """
        victim = self.victim
        if not isinstance(victim.options, Recipe):
            return {}
        own = dict(victim.options.recipe())
        if "transformer" not in victim.traits or "small" in victim.traits:
            return own
        return own | {key: value for key, value in paper.items() if key not in victim.changed}


class Component:
    """A registered class. Making one must be cheap, since the planner makes many: heavy work belongs in `load`."""

    kind: ClassVar[str]
    name: ClassVar[str]
    #: Raise it when results change, and stored work is redone. A plug-in's source is hashed as well.
    version: ClassVar[int] = 1

    Options: ClassVar[type[BaseOptions]] = BaseOptions
    options: BaseOptions
    setting: Setting
    #: The options that differ from the defaults.
    changed: dict[str, Any]

    @classmethod
    def make(cls, setting: Setting, given: Mapping[str, Any] | None = None) -> Self:
        defaults = cls.defaults(setting)
        component = cls()
        component.setting = setting
        component.options = cls.Options.resolve(cls.name, given or {}, defaults)
        usual = {
            key: f.get_default(call_default_factory=True) for key, f in cls.Options.model_fields.items()
        } | defaults
        component.changed = {
            key: value
            for key, value in plain(dict(component.options)).items()
            if (key not in defaults and cls.Options.model_fields[key].is_required()) or value != plain(usual[key])
        }
        return component

    @classmethod
    def defaults(cls, setting: Setting) -> dict[str, Any]:
        """Defaults that depend on the data set or the victim."""
        return {}

    @property
    def label(self) -> str:
        """The name and the options that differ from the defaults, as results show them."""
        return str(Spec(self.name, self.changed))

    def resources(self) -> Sequence[Resource]:
        """What must be on disk before the run starts."""
        return ()

    def stand_ins(self) -> Sequence[str]:
        """How this component falls short of the published method, beyond what its resources report."""
        return ()

    def check(self) -> None:
        """Raise `InputError` if the component cannot run as configured. Called before any training."""


_TRAITS = {
    "trainable": "a victim that can be trained",
    "transformer": "a transformer victim",
    "wordpiece": "a victim that can read BERT's WordPieces",
}


class Method(Component):
    """A defense or an attack."""

    #: Traits that the victim must have.
    requires: ClassVar[frozenset[str]] = frozenset()

    def inapplicable(self) -> str | None:
        """Why this method cannot be used with the setting's victim, or None if it can."""
        victim = self.setting.victim
        for trait in sorted(set(self.requires) - victim.traits):
            return f"{self.name} needs {_TRAITS.get(trait, f'a victim with the trait {trait!r}')}, not {victim.name}"
        return None
