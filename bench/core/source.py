"""The version of a class's code, for job keys."""

import ast
import inspect
import marshal
import sys
from collections.abc import Iterator
from pathlib import Path
from weakref import WeakKeyDictionary

from bench.core.hashing import digest, file_digest

#: The folder that holds Parrybench's own top-level packages.
ROOT = Path(__file__).resolve().parents[2]
_OURS = [ROOT / name for name in ("bench", "defenses", "attacks")]
_versions: WeakKeyDictionary[type, str] = WeakKeyDictionary()


def source_file(cls: type) -> Path | None:
    name = getattr(sys.modules.get(cls.__module__), "__file__", None)
    return Path(name).resolve() if name and Path(name).is_file() else None


def _is_ours(file: Path | None) -> bool:
    return file is not None and any(file.is_relative_to(folder) for folder in _OURS)


def is_built_in(cls: type) -> bool:
    return _is_ours(source_file(cls))


def code_version(cls: type) -> str:
    """A built-in class's declared version. For a plug-in, also its source as it was when first asked."""
    if cls not in _versions:
        bases = [base for base in cls.__mro__ if hasattr(base, "version")]
        declared = [vars(base)["version"] for base in bases if "version" in vars(base)]
        _versions[cls] = digest([declared, [_source(base) for base in bases if not is_built_in(base)]])
    return _versions[cls]


def _source(cls: type) -> list[str]:
    file = source_file(cls)
    if file is None:  # a notebook or a prompt
        members = sorted(vars(cls).items())
        return [marshal.dumps(m.__code__).hex() for _, m in members if inspect.isfunction(m)] + [
            f"{name}={member!r}" for name, member in members if isinstance(member, int | float | str | tuple)
        ]
    return sorted(file_digest(path) for path in local_files(file))


def project_root(file: Path) -> Path:
    """The folder from which a file is imported: its own, or the one above its outermost package."""
    root = file.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    return root


def module_name(file: Path) -> str:
    return ".".join(file.relative_to(project_root(file)).with_suffix("").parts).removesuffix(".__init__")


def local_files(file: Path) -> set[Path]:
    """`file`, and the files of the same project that it imports, directly or not."""
    root = project_root(file)
    # An installed package's neighbours are other people's libraries.
    scope = root / file.relative_to(root).parts[0] if root.name in ("site-packages", "dist-packages") else root
    found, waiting = {file}, [file]
    while waiting:
        for path in _imported(waiting.pop(), root):
            if path not in found and path.is_relative_to(scope) and path.is_file() and not _is_ours(path):
                found.add(path)
                waiting.append(path)
    return found


def _imported(file: Path, root: Path) -> Iterator[Path]:
    """Every path under `root` that an import statement of `file` could mean."""
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            bases, names = [root, file.parent], [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            bases = list(file.parents[node.level - 1 : node.level]) if node.level else [root, file.parent]
            names = [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
        else:
            continue
        for base in bases:
            for name in names:
                path = base
                for part in name.split("."):
                    path /= part
                    yield from (path.with_name(f"{part}.py"), path / "__init__.py")
