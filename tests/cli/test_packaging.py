import subprocess
import sys
import zipfile

from tests.support import ROOT


def test_the_wheel_holds_every_source_file_preset_and_template_and_of_the_results_only_the_standard_board(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "-w", "-o", tmp_path, ROOT], check=True, capture_output=True)
    packed = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    files = (path for name in ("bench", "defenses", "attacks", "leaderboard") for path in (ROOT / name).rglob("*.*"))
    names = {path.relative_to(ROOT).as_posix() for path in files if path.suffix != ".pyc"}
    results = {name for name in names if name.startswith("leaderboard/results/")}
    assert names - packed == {name for name in results if not name.startswith("leaderboard/results/standard.")}
