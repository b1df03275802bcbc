"""The four typos of Pruthi et al. (2019), which attacks make, correctors learn from and measurements try."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from string import ascii_lowercase

_KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_NEIGHBOURS = {
    key: [
        _KEYBOARD[row][column]
        for row, column in ((y - 1, x), (y, x - 1), (y, x + 1), (y + 1, x))
        if 0 <= row < len(_KEYBOARD) and 0 <= column < len(_KEYBOARD[row])
    ]
    for y, keys in enumerate(_KEYBOARD)
    for x, key in enumerate(keys)
}

#: A string, or a list of letters with their accents.
Letters = Sequence[str]


@dataclass(frozen=True)
class Typo:
    """A kind of edit inside a word. The first and last letters always stay."""

    #: How many letters it replaces.
    span: int
    #: What those letters may become.
    choices: Callable[[Letters], Sequence[Letters]]

    def every(self, word: Letters) -> list[list[str]]:
        """Each such misspelling of the word, in order of position."""
        return [
            [*word[:at], *new, *word[at + self.span :]]
            for at in range(1, len(word) - self.span)
            for new in self.choices(word[at : at + self.span])
        ]

    def one(self, word: str, uniform: float) -> str:
        """The misspelling that a number in [0, 1) picks. The word itself, if it allows none at that position."""
        places = len(word) - self.span - 1
        if places < 1:
            return word
        before, rest = divmod(uniform * places, 1)
        at = 1 + int(before)
        found = self.choices(word[at : at + self.span])
        return word[:at] + "".join(found[int(rest * len(found))]) + word[at + self.span :] if found else word


def _near_keys(old: Letters) -> list[str]:
    return [key.upper() if old[0].isupper() else key for key in _NEIGHBOURS.get(old[0].lower(), ())]


TYPOS = {
    "swap": Typo(2, lambda old: [old[::-1]] if old[0] != old[1] else []),
    "drop": Typo(1, lambda old: [""]),
    "add": Typo(0, lambda old: ascii_lowercase),
    "keyboard": Typo(1, _near_keys),
}
#: The noise of Nighojkar (2021): a swap, a drop, or both in turn.
SWAP_OR_DROP = (("swap",), ("drop",), ("swap", "drop"))


def misspell(word: str, kinds: Sequence[Sequence[str]], uniforms: Sequence[float]) -> str:
    """The word after one of `kinds`, each a series of typos by name. It takes three numbers in [0, 1)."""
    for name, uniform in zip(kinds[int(uniforms[0] * len(kinds))], uniforms[1:], strict=False):
        word = TYPOS[name].one(word, uniform)
    return word
