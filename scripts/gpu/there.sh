#!/usr/bin/env bash
# `make gpu-check` on a host without a network, from what pack.sh put in .gpu/. Run it in the repository's root.
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cp -r .gpu/cache "$scratch/cache"
# The word lists are kept as wheels, two of which are also libraries that Parrybench imports.
python3 -m pip install -q --no-index --no-deps --no-compile --target "$scratch/site" \
    .gpu/wheels/*.whl .gpu/cache/word_lists/{pyspellchecker,textblob}-*.whl
export PYTHONPATH=$scratch/site:$PWD HF_HOME=$scratch/hub HF_HUB_OFFLINE=1 PARRY_OFFLINE=1 PARRY_CACHE=$scratch/cache
export PARRY_DATA=$PWD/.gpu/data NLTK_DATA=$PWD/.gpu/data/nltk_data
python3 -m scripts.gpu.resources unpack .gpu "$scratch/site"
python3 -m scripts.gpu.check --out "${OUT:-gpu-report}" "$@"
