import sys

import pytest

import bench
from bench import InputError
from bench.core import plugins, registry
from bench.core.source import code_version

PLUGIN = """
import bench
from {helper} import RATE

@bench.register("{name}")
class Mine(bench.Defense):
    rate = RATE
"""


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    registry.registered("defense")
    monkeypatch.setitem(registry._classes, "defense", dict(registry._classes["defense"]))
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_a_name_cannot_be_taken_twice():
    with pytest.raises(InputError, match="claimed by both"):
        bench.register("none")(type("Other", (bench.Defense,), {}))


def test_only_components_can_be_registered():
    with pytest.raises(InputError, match="Derive it from"):
        bench.register("plain")(type("Plain", (), {}))


def test_editing_a_plugin_or_its_helper_changes_its_version(tmp_path):
    plugin, helper = tmp_path / "edited.py", tmp_path / "edited_helper.py"
    plugin.write_text(PLUGIN.format(helper="edited_helper", name="edited"))
    versions = []
    for source in ("RATE = 1", "RATE = 1", "RATE = 22"):
        helper.write_text(source)
        plugins.load_plugin(str(plugin))
        versions.append(code_version(registry.lookup(bench.Defense, "edited")))
    assert versions[0] == versions[1] != versions[2]
    assert registry.lookup(bench.Defense, "edited").rate == 22


def test_a_module_in_a_package_loads_by_name(tmp_path, monkeypatch):
    (tmp_path / "my_lab").mkdir()
    (tmp_path / "my_lab" / "__init__.py").write_text("RATE = 3")
    (tmp_path / "my_lab" / "mine.py").write_text(PLUGIN.format(helper=".", name="packaged"))
    monkeypatch.chdir(tmp_path)
    plugins.load_plugin("my_lab.mine")
    assert registry.lookup(bench.Defense, "packaged").rate == 3


def test_a_broken_plugin_is_an_error_with_its_line(tmp_path):
    (tmp_path / "broken.py").write_text("x = 1\ny = 1 / 0\n")
    with pytest.raises(InputError, match=r"ZeroDivisionError.*broken.py, line 2"):
        plugins.load_plugin(str(tmp_path / "broken.py"))
    with pytest.raises(InputError, match=r"Did you mean .*broken\.py"):
        plugins.load_plugin(str(tmp_path / "borken.py"))


def test_a_plugin_that_starts_a_run_is_stopped(tmp_path):
    (tmp_path / "eager.py").write_text("import bench\nbench.run()\n")
    with pytest.raises(InputError, match="__main__"):
        plugins.load_plugin(str(tmp_path / "eager.py"))


@pytest.mark.parametrize("works", [True, False])
def test_installed_packages_register_through_entry_points(tmp_path, monkeypatch, works):
    name = f"third_party_{works}"
    info = tmp_path / f"{name}-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[parrybench]\nmine = {name}\n")
    (tmp_path / f"{name}.py").write_text(
        PLUGIN.format(helper="math" if works else "nowhere", name=name).replace("RATE", "pi")
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(plugins, "_entry_points_done", False)
    if works:
        assert name in registry.registered("defense")
    else:
        with pytest.raises(InputError, match=f"package {name} failed to load"):
            registry.registered("defense")


def test_every_exported_name_exists():
    assert all(getattr(bench, name) is not None for name in bench.__all__)
