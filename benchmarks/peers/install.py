"""Installs the peers, once, each in a folder of its own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.peers.load import BenchmarkError

ROOT = Path(__file__).parents[2]
FOLDER = Path(os.environ.get("TIDEGATE_BENCH_DIR", ROOT / ".bench")).resolve()
VERSIONS = {"litellm": "1.108.22", "portkey": "1.15.2"}
LITELLM = FOLDER / "litellm/bin/litellm"
PORTKEY = FOLDER / "portkey/node_modules/@portkey-ai/gateway/build/start-server.js"
_PROGRAMS = {"portkey": ["node", "npm"], "tidegate-redis": ["redis-server"]}


def missing_program(target: str) -> str | None:
    return next((program for program in _PROGRAMS.get(target, []) if not shutil.which(program)), None)


def install(peer: str) -> None:
    folder, version = FOLDER / peer, VERSIONS[peer]
    marker = folder / f"installed-{version}"
    if marker.exists():
        return
    print(f"Installing {peer} {version} into {folder}", file=sys.stderr)
    folder.mkdir(parents=True, exist_ok=True)
    if peer == "litellm":
        _run(folder, sys.executable, "-m", "venv", ".")
        _run(folder, str(folder / "bin/python"), "-m", "pip", "install", "--quiet", f"litellm[proxy]=={version}")
    else:
        # With a newer @hono/node-server, Portkey answers 500 to every stream.
        package = {"dependencies": {"@portkey-ai/gateway": version}, "overrides": {"@hono/node-server": "1.13.8"}}
        (folder / "package.json").write_text(json.dumps(package))
        _run(folder, "npm", "install", "--ignore-scripts", "--no-audit", "--no-fund")
    marker.touch()


def _run(folder: Path, *command: str) -> None:
    if subprocess.run(command, cwd=folder, stdout=sys.stderr).returncode:
        raise BenchmarkError(f"`{' '.join(command)}` failed in {folder}")
