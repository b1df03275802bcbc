"""Loading the code that registers components: entry points, files and modules."""

import importlib
import importlib.util
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

from bench.core.errors import InputError, describe, suggest
from bench.core.hashing import digest, file_digest
from bench.core.source import ROOT, local_files, module_name, project_root

GROUP = "parrybench"
_loaded_entry_points: set[str] = set()
_loaded_files: dict[Path, dict[Path, str]] = {}
_loading: list[str] = []
_entry_points_done = False


def own_package(name: str) -> ModuleType:
    """One of Parrybench's top-level packages, under a private name.

    Users have their own `attacks/` and `defenses.py`. Loading ours by location neither finds theirs nor takes the
    name from them.
    """
    alias = f"_parrybench_{name}"
    return sys.modules.get(alias) or _execute(alias, ROOT / name / "__init__.py")


def load_entry_points() -> None:
    """Import what installed packages list in the entry point group `parrybench`, Parrybench's own first."""
    global _entry_points_done
    if _entry_points_done:
        return
    for entry in sorted(entry_points(group=GROUP), key=lambda entry: getattr(entry.dist, "name", "") != GROUP):
        owner = getattr(entry.dist, "name", "")
        if (key := f"{owner}/{entry.name}") in _loaded_entry_points:
            continue
        with _blamed(f"The entry point {entry.name!r} of the package {owner}", "Repair or uninstall that package."):
            if owner == GROUP and "." not in entry.module:
                own_package(entry.module)
            else:
                entry.load()
        _loaded_entry_points.add(key)
    _entry_points_done = True


def load_plugin(plugin: str) -> None:
    """Import a Python file, a package folder or a module, which may lie in the current folder."""
    load_entry_points()
    path = Path(plugin).expanduser()
    local = Path(*plugin.split("."))
    for file in (path, path / "__init__.py", Path(f"{local}.py"), local / "__init__.py"):
        if file.suffix == ".py" and file.is_file():
            load_file(file.resolve())
            return
    if not all(part.isidentifier() for part in plugin.split(".")) or plugin.endswith(".py"):
        near = [str(file) for file in path.parent.glob("*.py")]
        raise InputError(f"There is no plug-in file {plugin!r}. {suggest(plugin, near) if near else 'Check the path.'}")
    with _blamed(f"The plug-in {plugin!r}", "Give a Python file, or a module that is installed."):
        importlib.import_module(plugin)


def load_file(file: Path) -> None:
    """Run a file as a module with its project's folder on `sys.path`, again only if it has been edited."""
    state = {path: file_digest(path) for path in local_files(file)}
    before = _loaded_files.get(file)
    if before == state:
        return
    root, name = project_root(file), module_name(file)
    if str(root) not in sys.path:
        sys.path.insert(0, str(root))
    importlib.invalidate_caches()
    if before is not None:
        for stale in [key for key, module in list(sys.modules.items()) if _file_of(module) in before]:
            del sys.modules[stale]
    if name in sys.modules and _file_of(sys.modules[name]) != file:
        name = f"{name}_{digest(str(file))}"
    with _blamed(f"The plug-in {file}", ""):
        if "." in name and not file.stem.count("."):
            importlib.import_module(name.rpartition(".")[0])
        if name not in sys.modules:
            _execute(name, file)
    _loaded_files[file] = state


def refuse_while_loading() -> None:
    """Stop a plug-in from starting a run merely by being imported, which every worker would repeat."""
    if _loading:
        raise InputError(
            f'{_loading[-1]} calls bench.run when imported. Put the call under `if __name__ == "__main__":`.'
        )


def _file_of(module: object) -> Path | None:
    name = getattr(module, "__dict__", {}).get("__file__")
    return Path(name).resolve() if isinstance(name, str) else None


def _execute(name: str, file: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        # From the source itself: cached bytecode misses an edit of equal length made within the same second.
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    package, _, own = name.rpartition(".")
    if package in sys.modules:
        setattr(sys.modules[package], own, module)
    return module


@contextmanager
def _blamed(what: str, fix: str) -> Iterator[None]:
    _loading.append(what)
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.name == "<module>"]
        where = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
        raise InputError(f"{what} failed to load: {describe(error)}{where}. {fix}".strip()) from error
    finally:
        _loading.pop()
