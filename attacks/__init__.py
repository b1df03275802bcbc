"""The built-in attacks. They import each other relatively, so they load under any package name."""

from . import pwws, typos

__all__ = ["pwws", "typos"]
