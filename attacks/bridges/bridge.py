"""Running a library's blocking attack function as a search."""

import random
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from queue import SimpleQueue
from typing import Any

import numpy as np

import bench
from bench import Claim, Context, Identity, InputError, Prediction, Probe, Search, Target

from ..words import UNK

#: A library stops at its first hit. If the harness does not confirm it, the library starts again, this often at most.
ATTEMPTS = 10


@dataclass(frozen=True)
class Library(bench.Resource):
    distribution: str

    def identify(self) -> Identity:
        try:
            return Identity(f"{self.distribution}-{version(self.distribution)}")
        except PackageNotFoundError:
            extra = self.distribution.lower()
            raise InputError(
                f"{self.distribution} is not installed. In Parrybench's folder, run: pip install '.[{extra}]'"
            ) from None


class Oracle:
    """The defense as the library sees it during one example."""

    def __init__(self, ask: Callable[[list[str]], Prediction], label: int, original: str) -> None:
        self._ask, self.label = ask, label
        #: Texts that may not count as hits: the original, and those that the harness has already turned down.
        self.barred = {original}
        self._rejected: dict[str, bool] = {}
        self._alone: str | None = None

    def ask(self, texts: Sequence[str]) -> Prediction:
        answer = self._ask(list(texts))
        self._rejected.update(zip(texts, answer.rejected.tolist(), strict=True))
        self._alone = texts[0] if len(texts) == 1 else None
        return answer

    def is_hit(self, text: str, label: int) -> bool:
        """Whether `label`, which the library may have derived from the probabilities, is a real miss of the defense."""
        return label not in (self.label, -1) and text not in self.barred and not self._rejected.get(text, False)

    def just_asked(self, otherwise: str) -> str:
        """The last query, if it was a single text."""
        return otherwise if self._alone is None else self._alone


class _Stop(BaseException):
    """Unwinds the library's thread. It is no `Exception`, which the library might swallow."""


class Bridge(bench.Attack):
    """The library runs in a thread that waits at each query. It keeps global state, so examples go one at a time."""

    concurrency = 1

    def build(self, device: str) -> None:
        """Import the library and make its attack."""
        raise NotImplementedError

    def attack(self, text: str, oracle: Oracle) -> str | None:
        """Run the library's attack, and give its adversarial text if it claims one."""
        raise NotImplementedError

    def check(self) -> None:
        """Libraries load resources when they first need them, so only a rehearsal shows that all can be had."""
        for resource in self.resources():
            resource.fetch()
        classes = len(self.setting.classes)

        def ask(texts: list[str]) -> Prediction:
            return Prediction.from_logits([[9.0 * (text == _REHEARSAL), 1, *[0] * (classes - 2)] for text in texts])

        try:
            self.build("cpu")
            self.attack(_REHEARSAL, Oracle(ask, 0, _REHEARSAL))
        except InputError:
            raise
        except Exception as error:
            cause = " ".join(str(error).replace("*", "").split())[:200]
            raise InputError(
                f"{self.label} cannot run here ({type(error).__name__}: {cause}). Install what it lacks, or choose "
                "another; docs/attacks.md lists those that run."
            ) from error

    def load(self, context: Context) -> None:
        self.build(context.device)

    def search(self, target: Target) -> Search:
        requests: SimpleQueue[Probe | Claim | Exception | None] = SimpleQueue()
        answers: SimpleQueue[Any] = SimpleQueue()

        def send(request: Probe | Claim) -> Any:
            requests.put(request)
            if (answer := answers.get()) is _Stop:
                raise _Stop
            return answer

        def work() -> None:
            with suppress(_Stop):
                try:
                    self._attempts(target, send)
                    requests.put(None)
                except Exception as error:
                    requests.put(error)

        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        try:
            while (request := requests.get()) is not None:
                if isinstance(request, Exception):
                    raise request
                answers.put((yield request))
        finally:
            answers.put(_Stop)
            thread.join()

    def _attempts(self, target: Target, send: Callable[[Probe | Claim], Any]) -> None:
        if not target.text.words:
            return
        random.seed(target.seed)
        np.random.seed(target.seed % 2**32)
        letters = simple_name(target.text.string)

        def ask(texts: list[str]) -> Any:
            # Masking a word or respacing the text shows no sign of having found a replacement.
            return send(
                Probe(texts, candidates=any(UNK not in text and simple_name(text) != letters for text in texts))
            )

        oracle = Oracle(ask, target.label, target.text.string)
        for _ in range(ATTEMPTS):
            found = self.attack(target.text.string, oracle)
            if found is None or found in oracle.barred:
                return
            send(Claim(found))
            oracle.barred.add(found)


_REHEARSAL = "the film tells a wonderful story"


def simple_name(name: str) -> str:
    return "".join(filter(str.isalnum, name)).lower()
