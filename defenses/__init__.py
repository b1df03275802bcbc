"""The built-in defenses. They import each other relatively, so they load under any package name."""

from . import adversarial_training, amda, flooding, freelb, misspellings, none, ranmask, rmlm, sem, spellcheck

__all__ = [
    "adversarial_training",
    "amda",
    "flooding",
    "freelb",
    "misspellings",
    "none",
    "ranmask",
    "rmlm",
    "sem",
    "spellcheck",
]
