"""Flooding-X: Liu et al. (2022), "Flooding-X: Improving BERT's Resistance to Adversarial Attacks"."""

from . import defense

__all__ = ["defense"]
