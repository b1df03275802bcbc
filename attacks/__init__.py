"""The built-in attacks. They import each other relatively, so they load under any package name."""

from . import bert_attack, bridges, pwws, score_blind, textfooler, trigger_pwws, typos

__all__ = ["bert_attack", "bridges", "pwws", "score_blind", "textfooler", "trigger_pwws", "typos"]
