"""A finished Hugging Face classifier as a victim."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field

from bench.core.component import Setting
from bench.core.context import Context
from bench.core.errors import InputError
from bench.core.options import Options as BaseOptions
from bench.core.options import quiet_field
from bench.core.pairs import join_pair
from bench.core.recipe import Precision, Recipe
from bench.core.registry import register
from bench.resources.hub import HubModel
from bench.victims.hub_tokens import make_encoder
from bench.victims.neural import Scorer
from bench.victims.token_types import token_types
from bench.victims.transformer import HubVictim, is_finished_classifier, small_model_settings

if TYPE_CHECKING:
    from torch import Tensor

    from bench.victims.hub_networks import FinishedClassifier

#: For further training: the fine-tuning of BERT (Devlin et al., 2018), at the lowest of its rates.
_FINE_TUNING = {"epochs": 3, "learning_rate": 2e-5, "batch_size": 32, "warmup": 0.1, "schedule": "linear"}
_SMALL_WIDTH = 128  # a model that is no wider than bert-tiny is trained as that is

_DEFAULT_OUTPUT_NAMES = {"0": "LABEL_0", "1": "LABEL_1"}  # what transformers assumes if a configuration has none
_MAX_CLASSES_SHOWN = 10  # ours: in an error message

#: Of different lengths, so that a batch of them is padded.
_PROBE_TEXTS = ("It is fine.", "Not bad, and so on: a good film for £10 that goes on and on!")
_PROBE_TOLERANCE = 1e-4  # of a logit, absolute and relative; ours. Rounding stays far below it


@register("pretrained")
class Pretrained(HubVictim):
    """A finished Hugging Face classifier, used as it is. Defenses that train start from its weights, head and all."""

    version = 2
    traits = frozenset({"trainable", "finished", "transformer", "wordpiece"})
    auto_class = "AutoModelForSequenceClassification"
    network: FinishedClassifier
    _untouched_sums: list[float] | None = None

    class Options(BaseOptions):
        model: str
        """The classifier's name or folder."""
        max_length: int | None = Field(default=None, ge=3)
        """Tokens read. By default the tokenizer's `model_max_length`, or else the model's limit."""
        labels: str | None = None
        """The data set's class for each of the model's outputs, separated by commas."""
        precision: Precision = quiet_field("fp32")
        """bf16 is mixed precision, for GPUs."""

    options: Options

    @classmethod
    def make(cls, setting: Setting, given: Mapping[str, Any] | None = None) -> Self:
        victim = super().make(setting, given)
        if victim.model.width() <= _SMALL_WIDTH:
            victim.traits = victim.traits | {"small"}
        return victim

    def check(self) -> None:
        _check_head(self.model)
        self.class_order()
        super().check()

    def class_order(self) -> list[int]:
        """For each class of the data set, the model's output for it. Raises `InputError` if they cannot be matched."""
        classes = [name.casefold() for name in self.setting.classes]
        outputs = _output_names(self.model)
        is_sigmoid = len(outputs) == 1 and len(classes) == 2
        if len(outputs) != len(classes) and not is_sigmoid:
            raise InputError(
                f"{self.model.name} has the {len(outputs)} classes {outputs[:_MAX_CLASSES_SHOWN]}, but the data has "
                f"{list(self.setting.classes)[:_MAX_CLASSES_SHOWN]}. "
                "Choose a model for this task, or give FILE:classes=."
            )

        names = self.options.labels.split(",") if self.options.labels else outputs
        names = [name.strip().casefold() for name in names]
        if is_sigmoid and len(names) == 1 and names[0] in classes:
            return [int(name == names[0]) for name in classes]
        if sorted(names) == sorted(classes):
            return [names.index(name) for name in classes]
        outputs_are_unnamed = all(name.startswith("label_") for name in names)
        classes_are_unnamed = all(name.isdigit() for name in classes)
        if not self.options.labels and (outputs_are_unnamed or classes_are_unnamed):
            return list(range(len(classes)))
        example = self.setting.classes[-len(outputs) :]
        raise InputError(
            f"The outputs {outputs} of {self.model.name} do not match the classes {list(self.setting.classes)}. "
            f"Give the class of each output in order, as in labels='{','.join(example)}'."
        )

    def plan_warnings(self) -> Sequence[str]:
        outputs = _output_names(self.model)
        if len(outputs) > 1 or self.options.labels:
            return ()
        positive = self.setting.classes[self.class_order().index(1)]
        if outputs[0].casefold() == positive.casefold():
            return ()
        return [f"The one output of {self.model.name} is read as the sigmoid of {positive}. labels= names its class."]

    def training_recipe(self) -> Recipe:
        settings = small_model_settings(self.setting) if "small" in self.traits else _FINE_TUNING
        return Recipe.model_validate(settings | {"precision": self.options.precision})

    def create(self, context: Context) -> None:
        from bench.victims.hub_networks import FinishedClassifier

        tokenizer = self.model.tokenizer()
        self.mask_token = tokenizer.mask_token or tokenizer.unk_token or self.mask_token
        pairs = self.setting.pairs
        self.encoder = make_encoder(tokenizer, self.max_length, cleaned=False, pairs=pairs, markers=False)
        model = self.model.load(self.auto_class, complete=True)
        self.network = FinishedClassifier(model, self.class_order(), token_types(tokenizer, pairs))
        self.network.eval()
        self._match_transformers()
        self.network.to(context.device)

    def _match_transformers(self) -> None:
        """Hold a padded batch against transformers' answers to single texts. If they differ, stop padding."""
        import torch

        network = self.network
        tokenizer = self.model.tokenizer()  # a second one, since truncating changes its settings
        probes = [(_PROBE_TEXTS[0], text) if self.setting.pairs else (text,) for text in _PROBE_TEXTS]
        rows = self.encode([join_pair(*probe) if self.setting.pairs else probe[0] for probe in probes])
        with torch.no_grad():
            outputs = []
            for probe in probes:
                inputs = tokenizer(*probe, truncation=True, max_length=self.max_length, return_tensors="pt")
                if network.token_types is None:
                    inputs.pop("token_type_ids", None)
                outputs.append(network.model(**inputs).logits)
            expected = network.class_logits(torch.cat(outputs))
            for can_pad in (True, False):
                network.can_pad = can_pad
                if torch.allclose(network(*network.pad(rows)), expected, _PROBE_TOLERANCE, _PROBE_TOLERANCE):
                    return
        raise InputError(
            f"Our scores of {self.model.name} differ from transformers' own. Load the model in a function of your "
            "own, and use the victim python:."
        )

    def train(self, context: Context) -> None:
        """It is finished. Its weights are only noted, so that `state` need not copy them while they stay the same."""
        self._untouched_sums = self._weight_sums()

    def state(self) -> tuple[Any, Mapping[str, Tensor]]:
        if self._untouched_sums == self._weight_sums():
            return None, {}
        return super().state()

    def _weight_sums(self) -> list[float]:
        return [weight.detach().double().sum().item() for weight in self.network.parameters()]

    def has_gradients(self) -> bool:
        # A model such as BART embeds each token twice, through other modules than the one that it names.
        return not self.model.config().get("is_encoder_decoder")

    def scorer(self) -> Scorer:
        from bench.victims.packed import PackedEncoder

        network = self.network
        model = network.model
        if not PackedEncoder.supports(model.base_model):
            return super().scorer()
        packed = PackedEncoder(model.base_model, network.token_types)
        return lambda rows: network.class_logits(_head_outputs(model, packed.first_states(rows)))


def _head_outputs(model: Any, first_states: Tensor) -> Tensor:
    """What the head of a classifier on the packed path makes of each row's first token. It stays in fp32."""
    import torch

    sequences = first_states[:, None]  # some parts take whole sequences, and read only the first token
    with torch.autocast(first_states.device.type, enabled=False):
        if hasattr(model, "pre_classifier"):  # DistilBERT
            pooled = model.pre_classifier(first_states).relu()
        elif getattr(model.base_model, "pooler", None) is not None:  # BERT
            pooled = model.base_model.pooler(sequences)
        else:  # the heads of RoBERTa and ELECTRA pool for themselves
            pooled = sequences
        outputs: Tensor = model.classifier(pooled)
    return outputs


def _output_names(model: HubModel) -> list[str]:
    names_by_id = model.config().get("id2label") or _DEFAULT_OUTPUT_NAMES
    return [str(names_by_id[key]) for key in sorted(names_by_id, key=int)]


def _check_head(model: HubModel) -> None:
    """Refuse a model whose outputs transformers would not read as the probabilities of exclusive classes."""
    config = model.config()
    if not is_finished_classifier(model):
        kind = (config.get("architectures") or ["model of unknown kind"])[0]
        raise InputError(
            f"{model.name} is a {kind}, not a finished classifier. To train it, use bert:model={model.name}."
        )
    problem = config.get("problem_type")
    is_multi_label = problem == "multi_label_classification" and len(_output_names(model)) > 1
    if problem == "regression" or is_multi_label:
        raise InputError(
            f"{model.name} has problem_type={problem}, so its outputs are not the probabilities of exclusive classes. "
            "Turn them into such in a function of your own, and use the victim python:."
        )
    if config.get("quantization_config"):
        raise InputError(
            f"{model.name} is quantised, and pretrained computes with 32-bit weights. Give the model as it was before, "
            "or load it in a function of your own and use the victim python:."
        )
