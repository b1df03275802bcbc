"""Grouping rows of similar length into batches."""

from collections.abc import Iterator, Sequence, Sized

#: Tokens in one batch. On a CPU the activations should stay in cache; a GPU needs far more to be busy.
_TOKENS = {"cpu": 2048, "cuda": 32_768}


def length_batches(rows: Sequence[Sized], device_type: str, tokens: int | None = None) -> Iterator[list[int]]:
    """The rows' indices, shortest row first, in batches that hold a bounded number of tokens when padded."""
    budget = tokens or _TOKENS.get(device_type, _TOKENS["cuda"])
    batch: list[int] = []
    for index in sorted(range(len(rows)), key=lambda i: len(rows[i])):
        if batch and (len(batch) + 1) * len(rows[index]) > budget:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch
