"""Compiled code is kept on disk, wherever it can be written."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sksva

SCRIPT = """
import numpy as np
from sksva._kernels.prior import refine_prior
refine_prior(np.ones(1, "f"), np.ones(1, "f"), np.zeros((1, 4)), np.full(2, 6.0))
print("loaded" if refine_prior.stats.cache_hits else "compiled")
"""


@pytest.fixture
def install(tmp_path):
    """Copy the kernels alone, so that each process starts without importing PyTorch."""
    source = Path(sksva.__file__).parent / "_kernels"
    shutil.copytree(
        source, tmp_path / "sksva/_kernels", ignore=shutil.ignore_patterns("__pycache__")
    )
    (tmp_path / "sksva/__init__.py").touch()
    return tmp_path


def run(folder, home, first=""):
    environment = {
        k: v for k, v in os.environ.items() if k not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")
    }
    environment |= {"HOME": str(home), "PYTHONPATH": str(folder)}
    return subprocess.check_output(
        [sys.executable, "-B", "-c", first + SCRIPT], cwd=folder, env=environment, text=True
    ).strip()


def test_later_processes_load_until_any_kernel_file_changes(install):
    assert [run(install, install), run(install, install)] == ["compiled", "loaded"]
    with (install / "sksva/_kernels/special.py").open("a") as file:
        file.write("# an edit\n")
    assert run(install, install) == "compiled"


def test_nothing_is_written_inside_the_package(install):
    before = set((install / "sksva").rglob("*"))
    assert [run(install, install), run(install, install)] == ["compiled", "loaded"]
    assert set((install / "sksva").rglob("*")) == before


def test_a_read_only_home(install, capfd):
    # A file where the folder should be stops even a superuser from writing there.
    (blocked := install / "blocked").touch()
    assert [run(install, blocked), run(install, blocked)] == ["compiled", "compiled"]
    assert capfd.readouterr().err.count("sksva is compiling") == 2


def test_only_a_process_that_compiles_says_so_even_if_warnings_are_errors(install, capfd):
    for count in (1, 0):
        run(install, install, "import numba, warnings; warnings.simplefilter('error')")
        assert capfd.readouterr().err.count("sksva is compiling") == count


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_truncated_file_is_compiled_anew(install, suffix):
    run(install, install)
    (path,) = install.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:40])
    assert [run(install, install), run(install, install)] == ["compiled", "loaded"]


def test_a_full_disk(install):
    """No file may grow past a few bytes."""
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9, 9))"
    assert run(install, install, limit) == "compiled"
