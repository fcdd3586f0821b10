"""Runs each client as docs/clients.md says to, in a throw-away home with a made-up key."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pexpect

from gateway.demo.provider import Call

HERE = Path(__file__).parent
PROGRAMS = HERE / "node_modules/.bin"
KEY = "sk-made-up"
TASK = "Read the notes, one at a time."
NOTES = 19

CODEX_CONFIG = """\
model_provider = "tidegate"
sandbox_mode = "workspace-write"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false

[model_providers.tidegate]
name = "Tidegate"
base_url = "{url}/v1"
env_key = "OPENAI_API_KEY"
wire_api = "responses"

[projects."{project}"]
trust_level = "trusted"
"""


class Ended(NamedTuple):
    status: int
    output: str


class Client:
    def __init__(self, home, url):
        self.home, self.url, self.project = home, url, home / "project"
        self.project.mkdir()
        for number in range(NOTES):
            (self.project / f"note-{number}.txt").write_text(f"High tide {number} is at six.\n")
        # Nothing else is inherited, so that no real key or proxy is ever in reach.
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home), "TMPDIR": str(home), "LANG": "C.UTF-8"}

    def _run(self, *command):
        done = subprocess.run(
            command, cwd=self.project, env=self.env, input="", capture_output=True, text=True, timeout=300
        )
        return Ended(done.returncode, done.stdout + done.stderr)

    @contextlib.contextmanager
    def _in_a_terminal(self, *command):
        env = {**self.env, "TERM": "xterm"}
        terminal = pexpect.spawn(str(command[0]), list(command[1:]), cwd=self.project, env=env, timeout=120)
        try:
            yield terminal
        finally:
            os.killpg(terminal.pid, signal.SIGKILL)
            terminal.close()


class ClaudeCode(Client):
    def __init__(self, home, url):
        super().__init__(home, url)
        self.env |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": KEY}

    def run(self, task=TASK, *options):
        self.env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
        return self._run(PROGRAMS / "claude", "-p", task, "--allowedTools", "Bash,Read,Agent", *options)

    def interactive(self):
        first_start = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [KEY]},
            "projects": {str(self.project): {"hasTrustDialogAccepted": True}},
        }
        (self.home / ".claude.json").write_text(json.dumps(first_start))
        return self._in_a_terminal(PROGRAMS / "claude", TASK)

    def follow_up(self, task):
        return self.run(task, "--continue")

    def shell(self, command):
        return Call("Bash", {"command": command})

    def delegate(self, task, **options):
        return [Call("Agent", {"description": "Read a note", "prompt": task, **options})]

    def read(self, number):
        name = f"note-{number}.txt"
        return self.shell(f"cat {name}") if number % 2 else Call("Read", {"file_path": str(self.project / name)})


class Codex(Client):
    def __init__(self, home, url):
        super().__init__(home, url)
        self.env["OPENAI_API_KEY"] = KEY
        (home / ".codex").mkdir()
        (home / ".codex/config.toml").write_text(CODEX_CONFIG.format(url=url, project=self.project))

    def run(self, task=TASK, *options):
        return self._run(PROGRAMS / "codex", "exec", "--skip-git-repo-check", *options, task)

    def interactive(self):
        return self._in_a_terminal(PROGRAMS / "codex", "--no-daemon", TASK)

    def follow_up(self, task):
        return self.run(task, "resume", "--last")

    def shell(self, command):
        return Call("exec", f'text(await tools.exec_command({{cmd: "{command}", login: false}}));', custom=True)

    def delegate(self, task):
        return [
            Call("spawn_agent", {"task_name": "reader", "message": task}, namespace="collaboration"),
            Call("wait_agent", {"timeout_ms": 120_000}, namespace="collaboration"),
        ]

    def read(self, number):
        return self.shell(f"cat note-{number}.txt")


class Script(Client):
    """An agent in `agents/`, whose one tool reads a note."""

    def __init__(self, home, url, name, api):
        super().__init__(home, url)
        self._command = "node" if name.endswith(".mjs") else sys.executable, HERE / "agents" / name, api
        self.env |= {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": KEY, "OPENAI_AGENTS_DISABLE_TRACING": "1"}
        self.env |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": KEY}

    def run(self):
        return self._run(*self._command, TASK)

    def read(self, number):
        return Call("read_note", {"name": f"note-{number}.txt"})
