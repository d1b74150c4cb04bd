import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from scripts import ROOT, run


def call(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def install(what, target):
    call(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--target",
        target,
        what,
    )
    files = (path for path in Path(target, "cgpi_ray").rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(target): path.read_bytes() for path in files}


@pytest.mark.usefixtures("own_ray")
@pytest.mark.slow
def test_a_copy_of_the_script_runs_on_an_installed_package(tmp_path):
    shutil.copytree(ROOT / "cgpi_ray", "repo/cgpi_ray")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, "repo")
    for words in ("init --quiet", "add .", "commit --quiet --message=test"):
        call("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *words.split(), cwd="repo")
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", "repo")
    assert install(next(Path("dist").glob("*.whl")), "from-wheel") == install(f"git+file://{tmp_path}/repo", "from-git")

    assert Path("from-wheel/cgpi_ray/envs/builtin/room/room.lua").exists()

    shutil.copy(ROOT / "sweeps/reacher_hparams.py", "sweep.py")
    out = run(
        "--steps=2100",
        "--seeds=1",
        "--set",
        "lr=1e-4",
        "target_period=500",
        "--targets=cube:1",
        PYTHONPATH=str(tmp_path / "from-wheel"),
    )
    assert "CGPI-ST" in out
    assert Path("results/reacher-hparams/report.html").exists()
    assert list(Path("from-wheel/cgpi_ray/kernels").rglob("products.*.nbi")), "the workers compiled the installed copy"
