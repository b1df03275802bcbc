"""The models and word lists for a GPU host without a network. pack.sh calls `pack`, and there.sh `unpack`.

Only bert-tiny is small enough to travel. BERT-base and MiniLM get random weights: good for speed, never for accuracy.
"""

import os
import shutil
import sys
import tomllib
from pathlib import Path

import bench
from bench.resources import word_lists

#: It keeps the keys of results with random weights apart from those of the real models.
RANDOM_COMMIT = "0" * 40
#: For each model that gets random weights, the class that makes it.
RANDOM_MODELS = {bench.MINILM: "AutoModel", bench.BERT_BASE: "AutoModelForMaskedLM"}


def pack(kit: Path) -> None:
    """Copy bert-tiny, the other models' configurations and the word lists into `kit`."""
    tiny = bench.HubModel(bench.BERT_TINY).folder()
    shutil.copytree(tiny, kit / "tiny" / tiny.name)
    for name in RANDOM_MODELS:
        folder = kit / "configurations" / name
        folder.mkdir(parents=True)
        shutil.copy(bench.HubModel(name).folder(weights=False) / "config.json", folder)
    (kit / "cache" / "word_lists").mkdir(parents=True)
    for word_list in vars(word_lists).values():
        if isinstance(word_list, word_lists.WordList):
            shutil.copy(word_list.path(), kit / "cache" / "word_lists")


def unpack(kit: Path, site: Path) -> None:
    """Register Parrybench in `site`, and fill the model cache that HF_HOME names."""
    import torch
    import transformers

    _write_metadata(site)
    (tiny,) = (kit / "tiny").iterdir()
    shutil.copytree(tiny, _snapshot(bench.BERT_TINY, tiny.name))
    torch.manual_seed(0)
    for name, auto_class in RANDOM_MODELS.items():
        folder = _snapshot(name, RANDOM_COMMIT)
        configuration = transformers.AutoConfig.from_pretrained(kit / "configurations" / name)
        getattr(transformers, auto_class).from_config(configuration).save_pretrained(folder)
        shutil.copy(tiny / "vocab.txt", folder)  # all three models share it


def _write_metadata(site: Path) -> None:
    """What installing would write, which needs a build tool that the host may lack."""
    project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
    folder = site / f"parrybench-{project['version']}.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: parrybench\nVersion: {project['version']}\n")
    entries = [f"{name} = {module}\n" for name, module in project["entry-points"]["parrybench"].items()]
    (folder / "entry_points.txt").write_text("".join(["[parrybench]\n", *entries]))


def _snapshot(name: str, commit: str) -> Path:
    """The folder in which Hugging Face's cache looks for the model's main branch."""
    repository = Path(os.environ["HF_HOME"], "hub", "models--" + name.replace("/", "--"))
    (repository / "refs").mkdir(parents=True)
    (repository / "refs" / "main").write_text(commit)
    return repository / "snapshots" / commit


if __name__ == "__main__":
    command, *paths = sys.argv[1:]
    if command == "pack":
        pack(*map(Path, paths))
    else:
        unpack(*map(Path, paths))
