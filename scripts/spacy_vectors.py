"""Write a spaCy model's word vectors as a stand-in for GloVe: python scripts/spacy_vectors.py FOLDER [MODEL].

FOLDER is the `glove` folder in PARRY_DATA. It needs spaCy and the model, and not Parrybench. Only lower-case words are
kept, since the victims read no others.
"""

import sys
from pathlib import Path

import numpy as np
import spacy


def main(folder: str, model: str = "en_core_web_lg") -> None:
    nlp = spacy.load(model, enable=[])
    vectors = nlp.vocab.vectors
    rows = {word: row for key, row in vectors.key2row.items() if (word := nlp.vocab.strings[key]) == word.lower()}
    words = sorted(word for word in rows if word.isascii() and len(word) <= 30)
    path = Path(folder) / f"{model}-{nlp.meta['version']}.npz"
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, words=words, vectors=vectors.data[[rows[word] for word in words]])
    print(f"{path}: {len(words):,} words")


if __name__ == "__main__":
    main(*sys.argv[1:])
