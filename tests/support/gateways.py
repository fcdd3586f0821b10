"""Real gateways on loopback, in a thread or as a process."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import yaml

from tests.support.waiting import eventually, free_port

ROOT = Path(__file__).parents[2]
ADMIN_TOKEN = "admin-token-for-tests-0123456789"


def providers_at(url, **options):
    """A `providers` section with the three APIs at one scripted provider."""
    return {
        "openai": {"api": "openai", "base_url": f"{url}/v1", **options},
        "anthropic": {"api": "anthropic", "base_url": url, **options},
        "gemini": {"api": "gemini", "base_url": url, **options},
    }


class _Gateway:
    def __init__(self, folder, provider_url, config=None, *, policy=None, data_dir=None):
        self.config_path = folder / "tidegate.yaml"
        self.data_dir = Path(data_dir or folder / "data")
        self._provider_url = provider_url
        self.port = 0
        self.write_config(config, policy=policy)

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def write_config(self, config=None, *, policy=None):
        """Writes the config file. `policy` is short for `policies.default`; a key set to None is left out."""
        text = config if isinstance(config, str) else yaml.safe_dump(config or {}, sort_keys=False)
        given = yaml.safe_load(text.replace("${PROVIDER_URL}", self._provider_url)) or {}
        defaults = {"providers": providers_at(self._provider_url), "admin_token": ADMIN_TOKEN}
        settings = {**defaults, "data_dir": str(self.data_dir), **given}
        if policy is not None:
            default = yaml.safe_load(policy) if isinstance(policy, str) else policy
            settings["policies"] = {**settings.get("policies", {}), "default": default}
        hosts = {urlsplit(provider.get("base_url", "")).hostname for provider in settings["providers"].values()}
        assert hosts and hosts <= {"127.0.0.1", "localhost"}, "a test's providers must all be on loopback"
        self.settings = {key: value for key, value in settings.items() if value is not None}
        self.config_path.write_text(yaml.safe_dump(self.settings, sort_keys=False))

    def request(self, method, path, **options):
        with httpx2.Client(verify=False, trust_env=False, timeout=60) as client:
            return client.request(method, self.url + path, **options)

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, **options):
        return self.request("POST", path, **options)

    def admin(self, method, path, token=ADMIN_TOKEN, **options):
        return self.request(method, path, headers={"authorization": f"Bearer {token}"}, **options)

    def metric(self, name, **labels):
        """The sum of the samples that have these labels. It can lag a response: wrap it in `eventually`."""
        from prometheus_client.parser import text_string_to_metric_families

        families = text_string_to_metric_families(self.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def restart(self):
        """On the same port and state, with the config file as it is now."""
        self.stop()
        self.start()


class ThreadGateway(_Gateway):
    def start(self):
        import uvicorn

        from gateway.cli.serve import server_settings
        from gateway.config.loader import load_config
        from gateway.server.app import create_app

        self.config = load_config(self.config_path)
        self.app = create_app(self.config)
        listener = socket.create_server(("127.0.0.1", self.port), backlog=2048)
        self.port = listener.getsockname()[1]
        settings = server_settings(self.app, self.config)
        settings.timeout_graceful_shutdown = 1
        self._server = uvicorn.Server(settings)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        eventually(lambda: self._server.started or not self._thread.is_alive())
        assert self._server.started, "the gateway failed to start"

    @property
    def loop(self):
        return self._server.servers[0].get_loop()

    def stop(self):
        self._server.should_exit = True
        self._thread.join(30)
        assert not self._thread.is_alive(), "the gateway did not stop"


class ProcessGateway(_Gateway):
    def __init__(self, folder, provider_url, config=None, *, env=None, workers=1, command=None, cwd=ROOT, **options):
        super().__init__(folder, provider_url, config, **options)
        self.port = free_port()
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("OTEL_", "TIDEGATE_"))}
        self._env = {**inherited, "TIDEGATE_DATA_DIR": str(self.data_dir), **(env or {})}
        self._command = [*(command or [sys.executable, "-m", "gateway"]), "serve", "--config", str(self.config_path)]
        self._command += ["--port", str(self.port), *(["--workers", str(workers)] if workers > 1 else [])]
        self._cwd = cwd
        self._log_path = folder / "gateway.log"

    @property
    def log(self):
        return self._log_path.read_text()

    def start(self):
        with self._log_path.open("ab") as log:
            self.process = subprocess.Popen(
                self._command, cwd=self._cwd, env=self._env, stdout=log, stderr=log, start_new_session=True
            )
        try:
            eventually(self._is_up, timeout=120)
        except BaseException:
            self.kill()
            raise

    def _is_up(self):
        assert self.process.poll() is None, f"the gateway exited:\n{self.log}"
        with contextlib.suppress(httpx2.TransportError):
            return self.get("/healthz").status_code == 200

    def signal(self, number):
        self.process.send_signal(number)

    def kill(self):
        """`kill -9`, workers included."""
        if self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def stop(self):
        """SIGTERM, and waits. Returns the exit status."""
        self.process.terminate()
        try:
            return self.process.wait(60)
        finally:
            self.kill()
