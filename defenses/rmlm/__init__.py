"""RMLM: Wang et al. (2023), "RMLM: A Flexible Defense Framework for Proactively Mitigating Word-level Attacks"."""

from . import variants

__all__ = ["variants"]
