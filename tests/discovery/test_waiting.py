"""Discovery discards what its checks print, but not news that cannot wait."""

import subprocess
import sys
from pathlib import Path

import pytest

from pytest_tfcompat.bundle import locks
from pytest_tfcompat.isolation import environments, matrix


@pytest.mark.tf_requires(tf=">=2.15")
def test_a_wait_for_another_build_is_told(project, tmp_path, monkeypatch):
    monkeypatch.setenv("TFCOMPAT_CACHE", str(tmp_path))
    project.write("class Penalty(keras.regularizers.L2): pass", "shop.py")
    project.write("import shop\ndef test_it(): shop.Penalty(0.5)(np.ones(2, 'float32'))")
    lock = Path(f"{environments.folder_for(matrix.entry('2.15'))}.lock")
    command = [sys.executable, "-m", "pytest", "--tf-discover=shop", "--tf-load-in=2.15"]
    held_by_another = locks.held(lock, "is busy", print)

    with held_by_another, subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        try:
            news = next(line for line in run.stderr if line.startswith("tfcompat:"))
        finally:
            run.kill()

    assert "is building that TensorFlow" in news
