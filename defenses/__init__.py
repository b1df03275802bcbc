"""The built-in defenses. They import each other relatively, so they load under any package name."""

from . import none, ranmask, spellcheck

__all__ = ["none", "ranmask", "spellcheck"]
