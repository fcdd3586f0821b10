import shutil

import pytest


def needs(*programs):
    """Skips in the words that CI looks for."""
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
