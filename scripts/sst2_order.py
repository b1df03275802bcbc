"""Write bench/datasets/sst2_order.json from the copy of SST-2 in a folder: python scripts/sst2_order.py FOLDER"""

import json
import sys
from pathlib import Path

from bench.core.hashing import digest
from bench.datasets.builtin import Sst2
from bench.datasets.sst2_copies import ORDER_FILE, SPLITS, sorted_content
from bench.datasets.user import read_folder


def main(folder: str) -> None:
    splits = read_folder(Path(folder), Sst2.columns, Sst2.classes)
    order = {}
    for name in SPLITS:
        examples = sorted(getattr(splits, name), key=lambda example: (example.text, example.label))
        content = sorted_content(examples)
        as_written = [(example.text, example.label) for example in examples]
        assert content == as_written, "the copy must have the treebank's spelling"
        order[name] = {"digest": digest(content), "ids": [example.id for example in examples]}
    ORDER_FILE.write_text(json.dumps(order, separators=(",", ":")) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
