"""Fuzzes the parsers with atheris. Inputs are kept in .fuzz/, and each distinct fault is reported once."""

import argparse
import importlib
import os
import subprocess
import sys
import time
import traceback
from pathlib import Path

import atheris

TARGETS = ("sse", "exact_json", "resent", "connection", "views", "readers", "translation", "pipeline", "injection")
_GUIDING = ["gateway", "policies.injection.features", "policies.injection.model"]
_FOLDER = Path(".fuzz")


def fuzz(name: str, seconds: float) -> None:
    corpus = _FOLDER / name
    corpus.mkdir(parents=True, exist_ok=True)
    with atheris.instrument_imports(include=_GUIDING, exclude=["gateway.demo", "gateway.admin", "gateway.config"]):
        target = importlib.import_module(f"fuzz.{name}")
    for index, seed in enumerate(getattr(target, "SEEDS", ())):
        (corpus / f"seed-{index}").write_bytes(seed)
    end, inputs, faults = time.process_time() + seconds, 0, set()

    def try_one(data: bytes) -> None:
        nonlocal inputs
        inputs += 1
        try:
            target.check(data)
        except Exception as error:
            last = traceback.extract_tb(error.__traceback__)[-1]
            if (place := (last.filename, last.lineno)) not in faults:
                faults.add(place)
                (path := _FOLDER / f"{name}-fault-{len(faults)}").write_bytes(data)
                print(f"{path}:", *traceback.format_exception(error, limit=-5), flush=True)
        if time.process_time() > end:
            print(f"{name}: {inputs} inputs, {len(faults)} faults", flush=True)
            os._exit(bool(faults))  # libFuzzer never returns

    options = ["-verbosity=0", "-len_control=0", f"-max_len={target.MAX_SIZE}", f"-artifact_prefix={_FOLDER}/{name}-"]
    atheris.Setup([sys.argv[0], *options, "-timeout=120", str(corpus)], try_one)
    atheris.Fuzz()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("--target", choices=TARGETS, help="default: each in turn")
    parser.add_argument("--seconds", type=float, default=60, help="of CPU time a target; default: %(default)s")
    options = parser.parse_args()
    if options.target:
        fuzz(options.target, options.seconds)
    command = [sys.executable, "-m", "fuzz", "--seconds", str(options.seconds), "--target"]
    return max([subprocess.run([*command, name]).returncode != 0 for name in TARGETS])


if __name__ == "__main__":
    sys.exit(main())
