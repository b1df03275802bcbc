"""Trained word correctors that stand in front of an unchanged victim."""

from . import corrector, scrnn

__all__ = ["corrector", "scrnn"]
