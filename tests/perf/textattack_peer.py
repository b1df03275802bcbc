"""TextAttack's PWWS, for its own environment. It reads lines of examples, and answers with their queries."""

import json
import sys
from unittest import mock

from plain import Wrapper

from attacks.bridges.text_attack import _textattack

if __name__ == "__main__":
    library, plain = _textattack(), Wrapper(sys.argv[1])
    wrapper = type(
        "Model", (library.models.wrappers.ModelWrapper,), {"model": plain.model, "__call__": staticmethod(plain)}
    )()
    with mock.patch("nltk.download"):
        attack = library.attack_recipes.PWWSRen2019.build(wrapper)
    for line in sys.stdin:
        attack.clear_cache()
        print(sum(attack.attack(text, label).num_queries for _, text, label in json.loads(line)), flush=True)
