"""Transformer victims that are trained from a pre-trained encoder, and what they share with `pretrained`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from bench.core.component import Setting
from bench.core.context import Context
from bench.core.errors import InputError
from bench.core.reading import Arithmetic, Screen
from bench.core.recipe import Recipe
from bench.core.registry import register
from bench.core.resource import Resource
from bench.core.victim import TokenIds
from bench.resources.hub import BERT_BASE, BERT_TINY, HubModel
from bench.victims.arithmetic import has_bf16, has_int8, int8_is_faster
from bench.victims.hub_tokens import HubEncoder, WordPieceEncoder, make_encoder
from bench.victims.neural import NeuralVictim, Scorer
from bench.victims.token_types import token_types

if TYPE_CHECKING:
    from bench.victims.hub_networks import EncoderClassifier

# Ours. bert-tiny trains for about the same number of steps, whatever the size of the training set.
_TINY_STEPS = 600
_TINY_BATCH_SIZE = 32
_TINY_MAX_EPOCHS = 20

#: Ours. A narrower model spends so little of its time in matrix products that `screen=auto` would gain nothing.
_MIN_SCREENED_WIDTH = 384
_MIN_PAIR_TOKENS = 6  # RoBERTa's four special tokens, and one of each text
#: Encoders whose first token sees the whole text. Others are looked up in transformers, which is slow to import.
_KNOWN_ENCODERS = frozenset({"bert", "bert-generation", "canine", "distilbert", "dpr", "roberta", "splinter"})


class HubVictim(NeuralVictim):
    """A victim made of a Hugging Face model. Its options include `model` and `max_length`."""

    options: Any
    encoder: HubEncoder
    #: The class of transformers that loads the model.
    auto_class: ClassVar[str]

    @property
    def model(self) -> HubModel:
        return HubModel(self.options.model)

    @cached_property
    def max_length(self) -> int:  # type: ignore[override]
        return self.options.max_length or self._default_length()

    def _default_length(self) -> int:
        """Where transformers would cut a text."""
        limit = self.model.max_tokens()
        return min(limit, self.model.tokenizer_limit() or limit)

    def resources(self) -> Sequence[Resource]:
        return [self.model]

    def check(self) -> None:
        limit = self.model.max_tokens()
        if self.options.max_length and self.options.max_length > limit:
            raise InputError(f"{self.label}: {self.model.name} reads at most {limit} tokens. Set max_length={limit}.")
        if self.setting.pairs:
            self._check_pairs()
        if self.model.is_local():  # a repository's weights are not downloaded for a plan
            _check_weights(self.model, self.auto_class, self.model.identify().fingerprint)

    def _check_pairs(self) -> None:
        if self.max_length < _MIN_PAIR_TOKENS:
            raise InputError(f"{self.label} has no room for a pair. Set max_length={_MIN_PAIR_TOKENS} or more.")
        if self.model.name in (BERT_BASE, BERT_TINY):
            return
        types = token_types(self.model.tokenizer(), pairs=True)
        if types and types.separator_id is not None and self.model.config().get("type_vocab_size") == 1:
            raise InputError(
                f"{self.model.name} has one token type, but its tokenizer gives a pair two. Choose a model for pairs."
            )

    def visible(self, text: str) -> str:
        is_created = isinstance(getattr(self, "encoder", None), HubEncoder)
        return self.encoder.visible(text) if is_created else super().visible(text)

    def prepare_texts(self, texts: Sequence[str]) -> None:
        if isinstance(self.encoder, HubEncoder):
            self.encoder.remember(texts)

    def encode_masked(self, words: Sequence[str], is_kept: NDArray[np.bool_]) -> list[TokenIds]:
        encodes_plainly = type(self).encode is NeuralVictim.encode and not self.setting.pairs
        if encodes_plainly and isinstance(self.encoder, WordPieceEncoder):
            return self.encoder.masked_rows(words, is_kept, self.mask_token)
        return super().encode_masked(words, is_kept)

    def screening_arithmetic(self, screen: Screen) -> Arithmetic:
        from bench.victims.packed import PackedEncoder

        device_type = self.network.device.type
        if screen == "off":
            return "fp32"
        model = getattr(self.network, "model", None)
        can_use_int8 = model is not None and PackedEncoder.supports(model.base_model) and has_int8(device_type)
        if screen == "int8" and can_use_int8:
            return "int8"
        if getattr(self.options, "precision", "fp32") != "fp32":
            return "fp32"  # as always, which for this victim is in bf16
        if screen == "bf16":
            return "bf16"
        if screen == "auto" and self.network.embedding.embedding_dim < _MIN_SCREENED_WIDTH:
            return "fp32"
        if can_use_int8 and int8_is_faster():
            return "int8"
        return "bf16" if has_bf16(device_type) else "fp32"

    def flops(self) -> float:
        return self.model.flops(self.tokens())


@cache
def _check_weights(model: HubModel, auto_class: str, fingerprint: str) -> None:
    """Refuse a model that does not load whole. `fingerprint` only keys the cache."""
    import torch

    with torch.random.fork_rng(devices=[]):  # a missing pooler is drawn at random
        model.load(auto_class, complete=True, own_dtype=True)


def is_finished_classifier(model: HubModel) -> bool:
    """Whether it was saved with a head that classifies whole texts."""
    architectures = model.config().get("architectures") or ()
    return any(name.endswith("ForSequenceClassification") for name in architectures)


def _is_encoder(config: Mapping[str, Any]) -> bool:
    if config.get("is_decoder") or config.get("is_encoder_decoder"):
        return False
    if config.get("model_type") in _KNOWN_ENCODERS:
        return True
    from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

    return config.get("model_type") in MODEL_FOR_MASKED_LM_MAPPING_NAMES


def small_model_settings(setting: Setting) -> dict[str, Any]:
    """The fields of `Recipe` with which a model of bert-tiny's size is trained."""
    epochs = math.ceil(_TINY_STEPS * _TINY_BATCH_SIZE / max(1, setting.train_rows))
    return {
        "epochs": min(_TINY_MAX_EPOCHS, epochs),
        "learning_rate": 2e-4,
        "batch_size": _TINY_BATCH_SIZE,
        "warmup": 0.1,
        "group_by_length": True,
    }


@register("bert")
class Bert(HubVictim):
    """A fine-tuned encoder with a linear layer on its [CLS] state, as in Wang et al. (2023).

    BERT (Devlin et al., 2018): https://arxiv.org/abs/1810.04805

    The classifier and its settings: https://aclanthology.org/2023.acl-long.155.pdf
    """

    traits = frozenset({"trainable", "transformer", "wordpiece"})
    auto_class = "AutoModel"
    network: EncoderClassifier

    class Options(Recipe):
        model: str = BERT_BASE
        """Any Hugging Face encoder, by name or folder."""
        max_length: int = Field(default=128, ge=3)
        """Tokens read, counting [CLS] and [SEP]."""
        dropout: float = Field(default=0.5, ge=0, lt=1)
        """Before the linear layer."""
        clean: bool = True
        """Lower-case, and blank out all but letters, digits and (),!?'`."""

    options: Options

    @classmethod
    def defaults(cls, setting: Setting) -> dict[str, Any]:
        return {"max_length": setting.max_length}

    def check(self) -> None:
        config = self.model.config()
        # A configuration may lack `model_type`, as the first BERTs' do.
        if "model_type" in config and not _is_encoder(config):
            raise InputError(
                f"{self.name} classifies by an encoder's first token, and {self.model.name} is no such encoder "
                f"(it is a {config['model_type']}). Use pretrained:model= for a finished classifier of any kind, "
                "or llm:model= to prompt a decoder."
            )
        super().check()

    def plan_warnings(self) -> Sequence[str]:
        if not is_finished_classifier(self.model):
            return ()
        warning = f"{self.name} discards the head of {self.model.name}, and trains a new one"
        if self.options.clean:
            warning += " on lower-cased text in which signs such as £ $ : / are blanked out (clean=false keeps them)"
        return [f"{warning}. To evaluate or harden the classifier as it is, use pretrained:model={self.model.name}."]

    def create(self, context: Context) -> None:
        from bench.victims.hub_networks import EncoderClassifier

        tokenizer = self.model.tokenizer()
        pairs = self.setting.pairs
        self.encoder = make_encoder(tokenizer, self.max_length, self.options.clean, pairs, markers=True)
        model = self.model.load(self.auto_class, complete=True)
        types = token_types(tokenizer, pairs) if pairs else None
        self.network = EncoderClassifier(model, len(self.setting.classes), self.options.dropout, types)
        self.network.to(context.device).eval()

    def scorer(self) -> Scorer:
        from bench.victims.packed import PackedEncoder

        packed = PackedEncoder(self.network.model, self.network.token_types, given_ids=False)
        return lambda rows: self.network.head(packed.first_states(rows))


@register("bert-tiny")
class BertTiny(Bert):
    """A two-layer, 128-wide BERT (Turc et al., 2019) that trains in minutes on a CPU.

    Paper: https://arxiv.org/abs/1908.08962
    """

    traits = Bert.traits | {"small"}

    @classmethod
    def defaults(cls, setting: Setting) -> dict[str, Any]:
        return super().defaults(setting) | small_model_settings(setting) | {"model": BERT_TINY, "dropout": 0.1}
