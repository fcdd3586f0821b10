"""Virtual keys and the commands, as an admin uses them."""

import subprocess
import sys

from tests.support.gateways import ROOT


def create_key(gateway, name, **settings):
    """Returns the secret."""
    response = gateway.admin("POST", "/admin/keys", json={"name": name, **settings})
    assert response.status_code == 201, response.text
    return response.json()["secret"]


def tidegate(*words, **options):
    """Runs the command in a process of its own."""
    command = [sys.executable, "-m", "gateway", *map(str, words)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120, **options)
