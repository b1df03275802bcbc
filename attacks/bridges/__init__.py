"""Other libraries' attacks, run under Parrybench's query counting and verdicts."""

from . import open_attack, text_attack

__all__ = ["open_attack", "text_attack"]
