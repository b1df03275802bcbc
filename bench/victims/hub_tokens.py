"""Encoders made of Hugging Face tokenizers, for single texts and for sentence pairs."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import compress, islice
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray

from bench.core.pairs import join_pair, split_pair
from bench.core.victim import TokenIds
from bench.core.words import MARKER
from bench.victims.tokens import CACHED_CHUNKS, CAPTURED_MARKER, Encoder, clean_words, readable_prefix

# Byte-level tokenizers would make a token of the space before a marker.
_SPACED_MARKER = regex.compile(f" ?({MARKER.pattern})")
_BRACKETED_TOKEN = regex.compile(r"\[\w+\]")
_REMEMBERED_TOKENS = 30_000_000  # ours: of a training set, if all its rows were of full length
_PAIR_SPECIAL_TOKENS = 3  # [CLS] and two [SEP]


class HubEncoder:
    """An `Encoder` that hands whole texts to the tokenizer, and so follows all of its settings.

    Args:
        tokenizer: The tokenizer.
        max_length: The most tokens in a row, counting special ones.
        cleaned: Whether texts are cleaned first.
        pairs: Whether each text is a sentence pair.
        markers: Whether each marker such as [MASK] becomes one token, whatever the tokenizer would make of it.
    """

    def __init__(self, tokenizer: Any, max_length: int, cleaned: bool, pairs: bool, markers: bool) -> None:
        self._tokenizer = tokenizer
        self._max_length = max_length
        self._cleaned = cleaned
        self._pairs = pairs
        self._markers = markers
        self._remembered: dict[str, TokenIds] = {}
        self._marker_tokens = {
            "[UNK]": tokenizer.unk_token,
            "[MASK]": tokenizer.mask_token,
            "[SEP]": tokenizer.sep_token,
        }
        has_added_phrases = any(len(token.split()) > 1 for token in tokenizer.get_added_vocab())
        self._reads_a_prefix = markers and tokenizer.truncation_side == "right" and not has_added_phrases
        self._types_follow_separator = pairs and 1 in tokenizer("a", "b").get("token_type_ids", ())

    def __call__(self, texts: Sequence[str]) -> list[TokenIds]:
        if not self._remembered:
            return self._encode(texts)
        new_rows = iter(self._encode([text for text in texts if text not in self._remembered]))
        return [self._remembered.get(text) or next(new_rows) for text in texts]

    def remember(self, texts: Sequence[str]) -> None:
        """Encode texts that will be asked for again and again, and forget any earlier ones."""
        kept = texts[: _REMEMBERED_TOKENS // self._max_length]
        self._remembered = dict(zip(kept, self._encode(kept), strict=True))

    def _encode(self, texts: Sequence[str]) -> list[TokenIds]:
        if not texts:
            return []
        tokenizer = self._tokenizer
        if self._pairs:
            firsts, seconds = zip(*map(split_pair, texts), strict=True)
            columns = [[self._prepare_first(text) for text in firsts], [self._prepare(text) for text in seconds]]
        else:
            columns = [[self._prepare(self.visible(text)) for text in texts]]
        encoded = tokenizer(*columns, truncation=True, max_length=self._max_length)
        # A network needs at least one position to read, and GPT-2's tokenizer makes none of an empty text.
        return [tuple(row) or (tokenizer.eos_token_id or 0,) for row in encoded["input_ids"]]

    def visible(self, text: str) -> str:
        """A prefix of `text` that is encoded as all of it is."""
        if self._pairs or not self._reads_a_prefix:
            return text
        return readable_prefix(text, self._max_length)

    def _prepare(self, text: str) -> str:
        if self._cleaned:
            text = " ".join(clean_words(text))
        return _SPACED_MARKER.sub(self._token_of, text) if self._markers else text

    def _prepare_first(self, text: str) -> str:
        """Token types change at a row's first separator, so one that is typed in the first text becomes unknown."""
        text = self._prepare(text)
        if not self._types_follow_separator:
            return text
        return text.replace(self._tokenizer.sep_token, self._tokenizer.unk_token or " ")

    def _token_of(self, marker: regex.Match[str]) -> str:
        return str(self._marker_tokens.get(marker[1]) or self._tokenizer.unk_token or "")


class WordPieceEncoder(HubEncoder):
    """A faster one for tokenizers like BERT's. It caches the chunks between spaces, of which an attack changes few."""

    def __init__(self, tokenizer: Any, max_length: int, cleaned: bool, pairs: bool, markers: bool) -> None:
        super().__init__(tokenizer, max_length, cleaned, pairs, markers)
        self._backend = tokenizer.backend_tokenizer
        self._backend.no_truncation()
        self._backend.no_padding()
        self._longest_word = self._backend.model.max_input_chars_per_word
        self._cls_id = tokenizer.cls_token_id
        self._sep_id = tokenizer.sep_token_id
        # It is called for every word of every query, so the cache has to be one that is written in C.
        self._cached_chunk_ids = lru_cache(maxsize=CACHED_CHUNKS)(self._chunk_ids)

    def _encode(self, texts: Sequence[str]) -> list[TokenIds]:
        encode = self._pair_row if self._pairs else self._row
        return [encode(text) for text in texts]

    def visible(self, text: str) -> str:
        if not self._pairs:
            return readable_prefix(text, self._max_length)
        first, second = split_pair(text)
        prefix = self._readable_second(second, len(self._first_ids(first)))
        return text if prefix == second or not first else join_pair(first, prefix)

    def masked_rows(self, words: Sequence[str], is_kept: NDArray[np.bool_], mask: str) -> list[TokenIds]:
        """The rows of copies of a single text, in which `mask` stands for each word that is not kept."""
        mask_ids = self._cached_chunk_ids(mask)
        word_ids = [self._cached_chunk_ids(word) for word in words]
        # Each copy chooses from the mask's ids and the word's own, for one word after another.
        choices = [token for ids in word_ids for token in (*mask_ids, *ids)]
        counts = [count for ids in word_ids for count in (len(mask_ids), len(ids))]
        is_chosen = np.stack([~is_kept, is_kept], axis=2).reshape(len(is_kept), -1).repeat(counts, axis=1)
        room = self._max_length - 2
        return [(self._cls_id, *islice(compress(choices, flags), room), self._sep_id) for flags in is_chosen.tolist()]

    def _row(self, text: str) -> TokenIds:
        ids = self._ids(readable_prefix(text, self._max_length))
        del ids[self._max_length - 2 :]
        return (self._cls_id, *ids, self._sep_id)

    def _pair_row(self, text: str) -> TokenIds:
        first, second = split_pair(text)
        first_ids = self._first_ids(first)
        second_ids = self._ids(self._readable_second(second, len(first_ids)))
        room = self._max_length - _PAIR_SPECIAL_TOKENS
        first_count, second_count = longest_first(len(first_ids), len(second_ids), room)
        return (self._cls_id, *first_ids[:first_count], self._sep_id, *second_ids[:second_count], self._sep_id)

    def _readable_second(self, second: str, first_tokens: int) -> str:
        """Which text is the longer decides how a pair is cut, so the prefix must not change that."""
        return readable_prefix(second, max(self._max_length, first_tokens))

    def _first_ids(self, first: str) -> list[int]:
        ids = self._ids(first)
        if self._types_follow_separator and self._sep_id in ids:
            return [self._tokenizer.unk_token_id if token == self._sep_id else token for token in ids]
        return ids

    def _ids(self, text: str) -> list[int]:
        chunk_ids = self._cached_chunk_ids
        ids: list[int] = []
        for chunk in text.split(" "):
            ids.extend(chunk_ids(chunk))
        return ids

    def _chunk_ids(self, chunk: str) -> TokenIds:
        if chunk.isascii() and chunk.isalpha() and chunk.islower() and len(chunk) <= self._longest_word:
            whole_word_id = self._backend.token_to_id(chunk)
            if whole_word_id:
                return (whole_word_id,)
        if self._cleaned:
            chunk = " ".join(clean_words(chunk))
        ids: list[int] = []
        for index, part in enumerate(CAPTURED_MARKER.split(chunk) if self._markers else [chunk]):
            is_marker = index % 2 == 1
            if is_marker:
                token = self._marker_tokens.get(part) or part
                ids.append(self._tokenizer.convert_tokens_to_ids(token))
            elif part:
                ids += self._backend.encode(part, add_special_tokens=False).ids
        return tuple(ids)


def longest_first(first: int, second: int, room: int) -> tuple[int, int]:
    """How many tokens the `tokenizers` library keeps of two texts with so many, if `room` tokens fit."""
    if first + second <= room:
        return first, second
    kept_of_shorter = min(first, second, room // 2)
    kept_of_longer = room - kept_of_shorter
    return (kept_of_longer, kept_of_shorter) if first > second else (kept_of_shorter, kept_of_longer)


def make_encoder(tokenizer: Any, max_length: int, cleaned: bool, pairs: bool, markers: bool) -> HubEncoder:
    """The fastest encoder that follows the tokenizer. It takes the arguments of `HubEncoder`."""
    kind = WordPieceEncoder if _is_plain_wordpiece(tokenizer) else HubEncoder
    return kind(tokenizer, max_length, cleaned, pairs, markers)


def hub_encoder(tokenizer: Any, max_length: int, cleaned: bool, pairs: bool = False) -> Encoder:
    """Make an encoder from a Hugging Face tokenizer, in which each marker such as [MASK] becomes one token.

    Args:
        tokenizer: The tokenizer. If it is of BERT's kind, its own truncation and padding are switched off.
        max_length: The most tokens in a row, counting special ones.
        cleaned: Whether to lower-case the text and blank out all but letters, digits and (),!?'` first.
        pairs: Whether each text is a sentence pair, which is encoded and cut as the tokenizer does a pair.

    Returns:
        A function from texts to unpadded rows of token ids.
    """
    return make_encoder(tokenizer, max_length, cleaned, pairs, markers=True)


def _is_plain_wordpiece(tokenizer: Any) -> bool:
    """Whether it is BERT's kind, with no setting under which a word's pieces depend on its neighbours."""
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if backend is None:
        return False
    parts = [type(part).__name__ for part in (backend.normalizer, backend.pre_tokenizer, backend.model)]
    cls_id = tokenizer.cls_token_id
    sep_id = tokenizer.sep_token_id
    return (
        parts == ["BertNormalizer", "BertPreTokenizer", "WordPiece"]
        and tokenizer.truncation_side == "right"
        and all(_BRACKETED_TOKEN.fullmatch(token) for token in tokenizer.get_added_vocab())
        and tokenizer([""], [""])["input_ids"] == [[cls_id, sep_id, sep_id]]
        and tokenizer("")["input_ids"] == [cls_id, sep_id]
    )
