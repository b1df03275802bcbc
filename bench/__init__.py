"""Parrybench's public interface. Only what is exported here is public; each name is imported when first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bench.core.attack import Attack as Attack
    from bench.core.attack import Claim as Claim
    from bench.core.attack import Consult as Consult
    from bench.core.attack import Helper as Helper
    from bench.core.attack import Probe as Probe
    from bench.core.attack import Proposal as Proposal
    from bench.core.attack import Search as Search
    from bench.core.attack import Target as Target
    from bench.core.component import Setting as Setting
    from bench.core.context import Context as Context
    from bench.core.context import Outputs as Outputs
    from bench.core.dataset import DataSet as DataSet
    from bench.core.dataset import Example as Example
    from bench.core.dataset import Splits as Splits
    from bench.core.defense import Defense as Defense
    from bench.core.errors import InputError as InputError
    from bench.core.errors import suggest as suggest
    from bench.core.hashing import derive_seed as derive_seed
    from bench.core.network import Network as Network
    from bench.core.options import Options as Options
    from bench.core.prediction import Prediction as Prediction
    from bench.core.recipe import Recipe as Recipe
    from bench.core.record import ExampleRecord as ExampleRecord
    from bench.core.registry import register as register
    from bench.core.resource import Identity as Identity
    from bench.core.resource import Resource as Resource
    from bench.core.stage import Stage as Stage
    from bench.core.stage import TrainVictim as TrainVictim
    from bench.core.text import Edit as Edit
    from bench.core.text import Text as Text
    from bench.core.text import Word as Word
    from bench.core.typos import SWAP_OR_DROP as SWAP_OR_DROP
    from bench.core.typos import TYPOS as TYPOS
    from bench.core.typos import misspell as misspell
    from bench.core.victim import Victim as Victim
    from bench.data.corpus import TrainingTexts as TrainingTexts
    from bench.data.counterfitted import CounterFitted as CounterFitted
    from bench.data.download import cache_folder as cache_folder
    from bench.data.hub import BERT_BASE as BERT_BASE
    from bench.data.hub import BERT_TINY as BERT_TINY
    from bench.data.hub import HubModel as HubModel
    from bench.data.sampling import sample as sample
    from bench.data.sampling import spread as spread
    from bench.data.stopwords import ATTACK_STOP_WORDS as ATTACK_STOP_WORDS
    from bench.data.stopwords import NLTK_STOP_WORDS as NLTK_STOP_WORDS
    from bench.data.tagging import Tagger as Tagger
    from bench.data.wordnet import WordNet as WordNet
    from bench.evaluation.similarity import MINILM as MINILM
    from bench.evaluation.similarity import SentenceSimilarity as SentenceSimilarity
    from bench.scheduler.classifier import Classifier as Classifier
    from bench.scheduler.classifier import load as load
    from bench.scheduler.conformance import check as check
    from bench.scheduler.run import audit as audit
    from bench.scheduler.run import fetch as fetch
    from bench.scheduler.run import run as run
    from bench.scheduler.views import examples as examples
    from bench.scheduler.views import render as render
    from bench.scheduler.views import report as report
    from bench.scheduler.views import results as results
    from bench.scheduler.views import sync as sync
    from bench.victims.batching import length_batches as length_batches
    from bench.victims.masked_lm import MaskedLM as MaskedLM
    from bench.victims.neural import NeuralVictim as NeuralVictim
    from bench.victims.objective import Classification as Classification
    from bench.victims.objective import Objective as Objective
    from bench.victims.packed import fast_linear as fast_linear
    from bench.victims.tokens import hub_encoder as hub_encoder
    from bench.victims.training import fit as fit

_EXPORTS = {
    "core.attack": "Attack Claim Consult Helper Probe Proposal Search Target",
    "core.component": "Setting",
    "core.context": "Context Outputs",
    "core.dataset": "DataSet Example Splits",
    "core.defense": "Defense",
    "core.errors": "InputError suggest",
    "core.hashing": "derive_seed",
    "core.network": "Network",
    "core.options": "Options",
    "core.prediction": "Prediction",
    "core.recipe": "Recipe",
    "core.record": "ExampleRecord",
    "core.registry": "register",
    "core.resource": "Identity Resource",
    "core.stage": "Stage TrainVictim",
    "core.text": "Edit Text Word",
    "core.typos": "SWAP_OR_DROP TYPOS misspell",
    "core.victim": "Victim",
    "data.corpus": "TrainingTexts",
    "data.counterfitted": "CounterFitted",
    "data.download": "cache_folder",
    "data.hub": "BERT_BASE BERT_TINY HubModel",
    "data.sampling": "sample spread",
    "data.stopwords": "ATTACK_STOP_WORDS NLTK_STOP_WORDS",
    "data.tagging": "Tagger",
    "data.wordnet": "WordNet",
    "evaluation.similarity": "MINILM SentenceSimilarity",
    "scheduler.classifier": "Classifier load",
    "scheduler.conformance": "check",
    "scheduler.run": "audit fetch run",
    "scheduler.views": "examples render report results sync",
    "victims.batching": "length_batches",
    "victims.masked_lm": "MaskedLM",
    "victims.neural": "NeuralVictim",
    "victims.objective": "Classification Objective",
    "victims.packed": "fast_linear",
    "victims.tokens": "hub_encoder",
    "victims.training": "fit",
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'bench' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"bench.{_MODULES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
