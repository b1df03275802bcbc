"""What became of one attacked example."""

from typing import Literal

from pydantic import BaseModel

from bench.core.text import Edit

Outcome = Literal["success", "failure", "budget", "skipped", "error"]


class ExampleRecord(BaseModel):
    id: int
    label: int
    text: str
    #: The first proposal that was answered wrongly.
    adversarial: str | None = None
    outcome: Outcome
    #: Whether some proposal was confirmed. For a deterministic defense, every success is.
    verified: bool = False
    #: Queries up to the first hit, or all of them without one.
    queries: int = 0
    #: Queries until the search ended, which is later than the first hit if that was not confirmed.
    total_queries: int = 0
    #: The wrong class that `adversarial` got.
    predicted: int | None = None
    edits: list[Edit] = []
    words: int = 0
    changed_words: int = 0
    #: The confirmed text. It differs from the first hit only under a randomised defense.
    verified_adversarial: str | None = None
    #: Whether the attack found any edit to try.
    had_candidates: bool = False
    #: Cosine of the sentence embeddings of `text` and `adversarial`.
    similarity: float | None = None
    #: The class, or -1 for a rejection, of the attack's text that is the same for every defense, if it has one.
    fixed_answer: int | None = None
    error: str | None = None
