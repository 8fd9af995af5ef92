"""`python -m studies.census`: runs both sides, and leaves the results in build/census."""

import shutil
import subprocess

from pytest_tfcompat.isolation import interpreter

from .results import FOLDER

shutil.rmtree(FOLDER, ignore_errors=True)
FOLDER.mkdir(parents=True)
for version in ("2.15", "2.22"):
    side = interpreter.find(version)
    # oneDNN is on for some CPUs only, and changes which convolutions run at all.
    environment = {**side.environment(), "TF_ENABLE_ONEDNN_OPTS": "0"}
    command = [side.python, "-m", "studies.census.sides"]
    subprocess.run(command, cwd=FOLDER.parent.parent, env=environment, check=True)
