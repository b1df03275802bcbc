"""Importing this module registers the built-in victims."""

from bench.victims import classic, transformer

__all__ = ["classic", "transformer"]
