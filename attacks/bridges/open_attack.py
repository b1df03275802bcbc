"""Attackers of OpenAttack (Zeng et al., 2021)."""

import os
import sys
from collections.abc import Sequence
from typing import Any

import bench
from bench import MINILM, HubModel, InputError, Resource, Tagger, WordNet

from ..words import UNK
from .bridge import Bridge, Library, Oracle, simple_name

# For each name, OpenAttack's class and the arguments that differ from its defaults.
ATTACKERS: dict[str, tuple[str, dict[str, Any]]] = {
    "pwws": ("PWWSAttacker", {"token_unk": UNK}),
    "textfooler": ("TextFoolerAttacker", {"token_unk": UNK}),
    "bert-attack": ("BERTAttacker", {}),
    "genetic": ("GeneticAttacker", {}),
    "pso": ("PSOAttacker", {}),
    "hotflip": ("HotFlipAttacker", {}),
    "textbugger": ("TextBuggerAttacker", {"blackbox": True}),
    "deepwordbug": ("DeepWordBugAttacker", {"token_unk": UNK}),
    "viper": ("VIPERAttacker", {"method": "eces"}),
}
_UNAVAILABLE = dict.fromkeys(("fd", "uat", "geometry"), "needs the victim's gradients, which defenses do not give")
_UNAVAILABLE |= dict.fromkeys(("gan", "scpn"), "needs pickled models, which are never loaded")
_UNAVAILABLE["bae"] = "is not supported; textattack:recipe=bae is"


def prepared_openattack(device: str = "cpu") -> Any:
    """The library, with our WordNet, tagger and sentence encoder in place of the pickles that it would download."""
    import OpenAttack

    manager = OpenAttack.DataManager
    manager.setAutoDownload(False)
    manager.data_path.update(dict.fromkeys(manager.data_path, os.path.join(os.devnull, "none")))  # noqa: PTH118
    ours = {
        # Its word tokenizer splits wherever a sentence could end, so sentences need not be found first.
        "TProcess.NLTKSentTokenizer": lambda text: [text],
        "TProcess.NLTKPerceptronPosTagger": Tagger().penn,
        "TProcess.NLTKWordNet": WordNet().reader(),
    }
    manager.data_path.update(dict.fromkeys(ours, os.devnull))
    manager.data_reference.update(ours)

    class Encoder:
        TAGS = frozenset({OpenAttack.tags.TAG_English})

        def __init__(self) -> None:
            self._similarity = bench.SentenceSimilarity(MINILM, device)

        def calc_score(self, first: str, second: str) -> float:
            return self._similarity.compute([(first, second)])[0]

    OpenAttack.attackers.textfooler.UniversalSentenceEncoder = Encoder
    return OpenAttack


@bench.register("openattack")
class OpenAttackBridge(Bridge):
    """One of OpenAttack's attackers. Needs the extra `openattack`."""

    class Options(bench.Attack.Options):
        attacker: str
        """pwws, textfooler, bert-attack, genetic, pso, hotflip, textbugger, deepwordbug or viper."""
        model: str = bench.BERT_BASE
        """The masked language model of bert-attack."""

    options: Options

    @property
    def _name(self) -> str:
        typed = simple_name(self.options.attacker).removesuffix("attacker")
        for name, (cls, _) in ATTACKERS.items():
            if typed in (simple_name(name), simple_name(cls).removesuffix("attacker")):
                return name
        if typed in _UNAVAILABLE:
            raise InputError(f"OpenAttack's {typed} {_UNAVAILABLE[typed]}. Choose from: {', '.join(ATTACKERS)}.")
        raise InputError(f"OpenAttack has no attacker {self.options.attacker!r}. {bench.suggest(typed, ATTACKERS)}")

    def resources(self) -> Sequence[Resource]:
        models = {"textfooler": [HubModel(MINILM)], "bert-attack": [HubModel(self.options.model, masked_lm=True)]}
        return [Library("OpenAttack"), WordNet(), Tagger(), *models.get(self._name, ())]

    def stand_ins(self) -> Sequence[str]:
        notes = {
            "textfooler": [bench.SentenceSimilarity.stand_in()],
            "viper": ["VIPER's built-in look-alikes (ECES) for its downloaded ones (DCES)"],
        }
        return notes.get(self._name, ())

    def check(self) -> None:
        if sys.version_info >= (3, 12):
            raise InputError("OpenAttack 2.1.1 cannot be imported on Python 3.12 or later. Use Python 3.11.")
        super().check()

    def build(self, device: str) -> None:
        self._library = prepared_openattack(device)
        cls, arguments = ATTACKERS[self._name]
        if self._name == "bert-attack":
            arguments = {"mlm_path": str(HubModel(self.options.model).folder()), "device": device}
        self._attacker = getattr(self._library.attackers, cls)(**arguments)
        if tokenizer := getattr(self._attacker, "tokenizer_mlm", None):
            tokenizer.encode_plus = tokenizer.__call__  # gone in transformers 5
        self._threshold = getattr(self._attacker, "sim_score_threshold", None)

    def attack(self, text: str, oracle: Oracle) -> str | None:
        library, names_wrong_text = self._library, self._name == "bert-attack"

        class Victim(library.Classifier):  # type: ignore[name-defined,misc]
            def get_prob(self, texts: list[str]) -> Any:
                return oracle.ask(texts).probs

            def get_pred(self, texts: list[str]) -> Any:
                return oracle.ask(texts).labels

        class Goal(library.attack_assist.goal.ClassifierGoal):  # type: ignore[name-defined,misc]
            def check(self, sample: str, label: Any) -> bool:
                return oracle.is_hit(oracle.just_asked(sample) if names_wrong_text else sample, int(label))

        if self._threshold is not None:  # one short text would lower it for all later ones
            self._attacker.sim_score_threshold = self._threshold
        found: str | None = self._attacker.attack(Victim(), text, Goal(oracle.label, False))
        return found
