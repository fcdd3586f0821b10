"""Secrets that the config leaves unset are generated once, into the data directory."""

import contextlib
import os
import secrets
import tempfile
from pathlib import Path

from pydantic import SecretStr


def configured_or_generated(configured: SecretStr | None, data_dir: Path, name: str) -> str:
    if configured is not None:
        return configured.get_secret_value()
    path = data_dir / name
    if not path.exists():
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Linking a finished file lets workers that start together agree on one value.
        with tempfile.NamedTemporaryFile("w", dir=data_dir) as draft, contextlib.suppress(FileExistsError):
            draft.write(secrets.token_urlsafe(32) + "\n")
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, path)
    return path.read_text(encoding="utf-8-sig").strip()
