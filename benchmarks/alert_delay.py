"""Times a cost spike's way to the built-in webhook and through Alertmanager, with every interval as shipped."""

import tempfile
from pathlib import Path

from tests.support.spike import play_a_spike

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        own, routed = play_a_spike(Path(folder), hurried=False)
    print(f"{own.body['type']}, from the gateway: {own.seconds:.0f} s")
    print(f"{routed.body['commonLabels']['alertname']}, from Alertmanager: {routed.seconds:.0f} s")
