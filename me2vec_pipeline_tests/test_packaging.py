import os
import shutil
import subprocess
import sys
import tarfile
import zipfile

from me2vec_pipeline_tests.helpers import ROOT


def test_a_wheel_built_from_the_sdist_runs_outside_the_checkout(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "dist", "*venv*")
    )
    for folder in (source, source / "sql", source / "me2vec_pipeline"):
        (folder / "patients.csv").write_text("a stray extract")
    build = [sys.executable, "-m", "hatchling", "build", "--directory", tmp_path, "--target"]
    subprocess.run([*build, "sdist"], cwd=source, check=True)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as sdist:
        assert not [name for name in sdist.getnames() if name.endswith(".csv")]
        sdist.extractall(tmp_path / "unpacked", filter="data")
    subprocess.run([*build, "wheel"], cwd=next((tmp_path / "unpacked").iterdir()), check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")

    script = f"""from me2vec_pipeline.cli import main
from me2vec_pipeline.storage.sql import SQL_FOLDER
assert SQL_FOLDER.is_relative_to({str(tmp_path / "site")!r})
main(["run", "--no-checks", "--set", "synthetic.patients=200"])"""
    subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        check=True,
    )
    assert (tmp_path / ".me2vec" / "results" / "synthetic" / "latest.json").exists()
