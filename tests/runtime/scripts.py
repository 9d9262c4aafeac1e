"""Runs a test's script in a new interpreter."""

import os
import subprocess
import sys


def run_script(folder, script, timeout=120, **settings):
    """It can import the packages in that folder, and has `settings` in its environment."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), *sys.path]), **settings}
    command = [sys.executable, "-c", script]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=timeout)
