"""Takes a changed config without a restart. A bad one is logged, and the old one stays."""

import asyncio
import contextlib
import logging
import signal
import threading
from collections.abc import AsyncIterator
from pathlib import Path

from gateway.config.loader import ConfigError, load_config
from gateway.keys.exposure import check_exposure
from gateway.services import Services

log = logging.getLogger(__name__)

Stamp = tuple[int, int, int] | None

POLL_SECONDS = 1.0

_FIXED_AT_START = ("state", "state_secret", "data_dir")


@contextlib.asynccontextmanager
async def reloading(services: Services, host: str) -> AsyncIterator[None]:
    """On SIGHUP, and when the config file or a secret file changes."""
    asked = asyncio.Event()
    if hasattr(signal, "SIGHUP") and threading.current_thread() is threading.main_thread():
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, asked.set)
    watcher = asyncio.create_task(_watch(services, host, asked, _stamps(services.config.origin.files)))
    try:
        yield
    finally:
        watcher.cancel()


async def _watch(services: Services, host: str, asked: asyncio.Event, loaded: list[Stamp]) -> None:
    files, seen = services.config.origin.files, loaded
    while files:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asked.wait(), POLL_SECONDS)
        before, seen = seen, _stamps(files)
        # A file that is still being written may be a valid config with its keys missing, so it must rest first.
        if asked.is_set() or (seen == before and seen != loaded):
            asked.clear()
            loaded = seen
            files = _reload(services, host, files)


def _reload(services: Services, host: str, files: list[Path]) -> list[Path]:
    """Returns the files to watch. After a failure, they include the secret file that was missing or wrong."""
    old, path = services.config, files[0]
    try:
        config = load_config(path)
        files = config.origin.files
        if old.model_fields_set and not config.model_fields_set:  # as a failed `render > file` leaves it
            raise ConfigError(f"{path}: the file is empty, which would lift every limit; restart if that is meant")
        check_exposure(config, host, has_keys=services.keys.index().required)
        fixed = [name for name in _FIXED_AT_START if getattr(config, name) != getattr(old, name)]
        if "state" in fixed and services.state.redis and services.state.redis.leads_to(config.state_url):
            fixed.remove("state")
        if fixed:
            raise ConfigError(f"{path}: `{fixed[0]}` changes only with a restart")
        if config.origin.digest != old.origin.digest:
            services.reconfigure(config)
    except Exception as error:
        cause = str(error) if isinstance(error, ConfigError) else repr(error)
        log.error("the config was not reloaded", extra={"cause": cause})
        services.telemetry.note_reload(succeeded=False)
        return list(dict.fromkeys([*files, *(error.files if isinstance(error, ConfigError) else ())]))
    log.info("the config was reloaded", extra={"config": config.origin.digest})
    services.telemetry.note_reload(succeeded=True)
    return files


def _stamps(files: list[Path]) -> list[Stamp]:
    return [_stamp(file) for file in files]


def _stamp(file: Path) -> Stamp:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
