"""Logs: a JSON object a line, on standard output."""

import contextlib
import logging
import queue
import sys
import threading
import traceback
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from budgets.money import NANO
from gateway.dialects import exact_json

_requests = logging.getLogger("gateway.requests")

MAX_WAITING_LINES = 1000
_FLUSH_SECONDS = 2

_STANDARD = frozenset(vars(logging.makeLogRecord({}))) | {"message", "color_message"}
_REQUEST_FIELDS = (
    "id",
    "trace_id",
    "dialect",
    "model",
    "stream",
    "key",
    "policy",
    "run",
    "step",
    "status",
    "error",
    "flags",
)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = _line(record.created, record.levelname.lower(), record.getMessage())
        line |= {name: value for name, value in vars(record).items() if name not in _STANDARD}
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's own message may quote a prompt.
            line["exception"] = type(error).__name__
            line["stack"] = "".join(traceback.format_tb(error.__traceback__))
        return exact_json.dumps_text({name: _plain(value) for name, value in line.items()})


class _Background(logging.Handler):
    """Writes from a thread, so that a standard output that nobody reads, or a full disk, costs only lines."""

    def __init__(self) -> None:
        super().__init__()
        self._waiting: queue.Queue[str | threading.Event] = queue.Queue(MAX_WAITING_LINES)
        threading.Thread(target=self._write, name="log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self._waiting.put_nowait(self.format(record) + "\n")
        except queue.Full:
            return
        except Exception:
            self.handleError(record)

    def flush(self) -> None:
        with contextlib.suppress(queue.Full):
            self._waiting.put_nowait(written := threading.Event())
            written.wait(_FLUSH_SECONDS)

    def _write(self) -> None:
        while True:
            if isinstance(line := self._waiting.get(), threading.Event):
                line.set()
                continue
            with contextlib.suppress(OSError):
                sys.stdout.write(line)
                sys.stdout.flush()


def flush_logs() -> None:
    """uvicorn ends by raising the signal again, so no exit handler would."""
    for handler in logging.getLogger().handlers:
        handler.flush()


def configure_logs(level: str) -> None:
    handler = _Background()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    logging.getLogger("uvicorn.error").setLevel(max(logging.WARNING, logging.getLogger().level))


def log_requests(snapshots: list[dict[str, Any]]) -> None:
    """Written in one piece: a log record for each would cost as much as a guard."""
    if not _requests.isEnabledFor(logging.INFO):
        return
    lines = []
    for snapshot in snapshots:
        line = _line(snapshot["at"], "info", "request")
        for name in _REQUEST_FIELDS:
            line[name] = snapshot[name]
        line["cost_usd"], line["seconds"] = snapshot["cost"] / NANO, round(snapshot["seconds"], 4)
        lines.append(exact_json.dumps(line))
    sys.stdout.write(b"\n".join(lines).decode() + "\n")
    sys.stdout.flush()


def _line(at: float, level: str, message: str) -> dict[str, Any]:
    second, millisecond = divmod(int(at * 1000), 1000)
    return {"time": f"{_second(second)}.{millisecond:03}+00:00", "level": level, "message": message}


@lru_cache(maxsize=16)
def _second(second: int) -> str:
    return f"{datetime.fromtimestamp(second, UTC):%Y-%m-%dT%H:%M:%S}"


def _plain(value: object) -> object:
    return value if isinstance(value, str | int | float | None) else str(value)
