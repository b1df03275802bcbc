"""A masked language model, split so that its vocabulary-wide head can be applied to few positions at a time.

Importing this module imports torch.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bench.core.network import pad, to_device
from bench.resources.hub import HubModel
from bench.training.precision import computing_in
from bench.victims.packed import PackedEncoder

# Byte-level BPE and SentencePiece mark the piece that starts a word; WordPiece marks those that continue one.
_WORD_START_MARKS = ("Ġ", "▁")
_CONTINUATION_MARK = "##"


class MaskedLM(nn.Module):
    """A Hugging Face masked language model in two parts: `decoder(features(rows))` gives its logits.

    It starts in evaluation mode, on the CPU.

    Args:
        name: The model's name or folder.

    Attributes:
        tokenizer: The model's tokenizer.
        body: The model without its last linear layer.
        decoder: That layer, from features to the vocabulary. It stays tied to the embeddings.

    Raises:
        InputError: If the model cannot be had, or has no masked-LM head.
    """

    def __init__(self, name: str) -> None:
        super().__init__()
        model = HubModel(name)
        self.tokenizer = model.tokenizer()
        self.body = model.load("AutoModelForMaskedLM", complete=True)
        self.decoder: nn.Linear = self.body.get_output_embeddings()
        if getattr(self.decoder, "bias", None) is None:
            self.decoder.bias = nn.Parameter(torch.zeros(len(self.decoder.weight)))
        decoder_path = next(path for path, module in self.body.named_modules() if module is self.decoder)
        self.body.set_submodule(decoder_path, nn.Identity())
        self._marks_word_starts = self.tokenizer.tokenize(" the")[0].startswith(_WORD_START_MARKS)
        self._special_tokens = set(self.tokenizer.all_special_tokens)
        self.eval()

    @property
    def device(self) -> torch.device:
        """Where the weights are."""
        return self.decoder.weight.device

    def features(self, rows: Sequence[Sequence[int]]) -> Tensor:
        """Compute what the decoder reads at each token, with gradients.

        Args:
            rows: Unpadded rows of token ids.

        Returns:
            The features, row after row (tokens × width).
        """
        ids, mask = pad(rows, self.tokenizer.pad_token_id or 0, self.device)
        # Without the decoder, what transformers calls logits are the features.
        features: Tensor = self.body(input_ids=ids, attention_mask=mask.long()).logits
        lengths = np.array([len(row) for row in rows])
        is_real = np.arange(mask.shape[1]) < lengths[:, None]
        # Indexing by `mask` would wait for a GPU to count its entries.
        return features.flatten(0, 1)[to_device(np.flatnonzero(is_real), self.device)]

    def frozen_features(self, precision: str = "fp32") -> Callable[[Sequence[Sequence[int]]], Tensor]:
        """Prepare `features` for inference.

        Args:
            precision: "bf16" for mixed precision. The features are 32-bit either way.

        Returns:
            A function like `features`, without gradients and valid until the weights change. It is fastest on rows
            sorted by length.
        """
        body = self.body
        encoder = PackedEncoder(body.base_model) if PackedEncoder.supports(body.base_model) else None

        @torch.no_grad()
        def frozen_features(rows: Sequence[Sequence[int]]) -> Tensor:
            with computing_in(precision, self.device.type):
                features = _head_without_decoder(body, encoder.states(rows)) if encoder else self.features(rows)
            return features.float()

        return frozen_features

    def freeze_encoder(self) -> None:
        """Leave only the head trainable, and with it the word embeddings if they are tied to it."""
        self.body.base_model.requires_grad_(False)
        self.decoder.requires_grad_(True)

    def pieces(self, word: str) -> list[int]:
        """Tokenise a word as it would be after a space.

        Args:
            word: The word.

        Returns:
            The ids of its pieces, with no special tokens.
        """
        tokens = self.tokenizer.tokenize(f" {word}")
        return list(self.tokenizer.convert_tokens_to_ids(tokens))

    def spelling(self, ids: Sequence[int]) -> str | None:
        """Turn pieces back into text.

        Args:
            ids: The ids of one or more pieces.

        Returns:
            Their text, or None if they hold a special token, begin inside a word or are blank.
        """
        tokens = self.tokenizer.convert_ids_to_tokens(list(ids))
        if any(self._is_special(token) for token in tokens) or not self._starts_word(tokens[0]):
            return None
        text = str(self.tokenizer.convert_tokens_to_string(tokens)).strip()
        return text or None

    def _is_special(self, token: str | None) -> bool:
        # A model may have more outputs than its tokenizer has tokens.
        return token is None or token in self._special_tokens or token.startswith("[unused")

    def _starts_word(self, token: str) -> bool:
        if self._marks_word_starts:
            return token.startswith(_WORD_START_MARKS)
        return not token.startswith(_CONTINUATION_MARK)


def _head_without_decoder(body: Any, states: Tensor) -> Tensor:
    """The layers between the encoder and the decoder, in a masked LM on the packed path."""
    head: nn.Module
    if hasattr(body, "vocab_transform"):  # DistilBERT
        head = nn.Sequential(body.vocab_transform, nn.GELU(), body.vocab_layer_norm)
    else:
        # The names in BERT, RoBERTa and ELECTRA. Where a head holds the decoder, that has been made the identity.
        (head,) = (getattr(body, name) for name in ("cls", "lm_head", "generator_predictions") if hasattr(body, name))
    features: Tensor = head(states)
    return features
