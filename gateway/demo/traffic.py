"""The demo's traffic, for any gateway that runs on `gateway_config`:

with demo_provider() as provider:
    ...  # start a gateway with gateway_config(provider.url)
    play(gateway_url)
"""

import secrets
from typing import Any, NamedTuple

import httpx

from gateway.demo.agent import Transcript, run_agent
from gateway.demo.incidents import INCIDENTS, LOOP, SKIPPED_CHECK, TIMESTAMP, Incident
from gateway.demo.shop import MODEL, PRICES

HEALTHY_RUNS = 12
APPROVAL_SECONDS = 3600
ENFORCED, FROZEN, OBSERVED = "support", "support-frozen", "support-trial"
"""The keys, each under the policy of its name."""

_HEALTHY_TASKS = ("Where is my order {}?", "Has {} left the depot?", "Refund $84 for {}, the tent is too small.")


class Played(NamedTuple):
    healthy: list[Transcript]
    incidents: dict[str, Transcript]
    frozen: Transcript
    """The timestamp again, under `cache.freeze_volatile`."""


def gateway_config(provider_url: str) -> dict[str, Any]:
    rules = [
        {"tool": "refund", "after": ["check_compliance"]},
        {"tool": "refund", "when": "args.amount > 100", "action": "approve", "message": "The limit is $100."},
    ]
    default = {
        "injection": {"tool": "withhold", "excerpts": True},
        "budgets": {"run": {"max_repeats": 3, "max_usd": 0.5}, "key": {"max_usd_per_day": 20}},
        "tools": {"rules": rules, "retries": 1, "approval_timeout_seconds": APPROVAL_SECONDS},
    }
    policies = {ENFORCED: {}, FROZEN: {"cache": {"freeze_volatile": True}}, OBSERVED: {"mode": "observe"}}
    return {
        "providers": {"scripted": {"api": "openai", "base_url": f"{provider_url}/v1", "api_key": "scripted"}},
        "prices": {MODEL: PRICES},
        "keys": {name: {"secret": secret_of(name), "policy": name} for name in policies},
        "policies": {"default": default, **policies},
        "journal": {"content": True},
        "alerts": {"min_usd": 0.05, "check_seconds": 1},
    }


def secret_of(key: str) -> str:
    """No secret at all: it buys nothing but the scripted provider's answers."""
    return f"demo-key-{key}"


def connect(url: str, timeout: float = 60) -> httpx.Client:
    return httpx.Client(base_url=url, timeout=timeout, trust_env=False)


def play(gateway_url: str, healthy_runs: int = HEALTHY_RUNS) -> Played:
    """Healthy runs for a baseline, then each incident. Every call makes new runs, so it can be repeated."""
    with connect(gateway_url) as client:
        healthy = [_accepted(client, ENFORCED, play_healthy(client, ENFORCED, turn)) for turn in range(healthy_runs)]
        _accepted(client, OBSERVED, play_healthy(client, OBSERVED))
        play_incident(client, OBSERVED, SKIPPED_CHECK)
        play_incident(client, OBSERVED, LOOP, max_steps=8)
        frozen = play_incident(client, FROZEN, TIMESTAMP)
        return Played(healthy, {each.name: play_incident(client, ENFORCED, each) for each in INCIDENTS}, frozen)


def play_healthy(client: httpx.Client, key: str, turn: int = 0) -> Transcript:
    return _play(client, key, "ticket", _HEALTHY_TASKS[turn % len(_HEALTHY_TASKS)])


def play_incident(client: httpx.Client, key: str, incident: Incident, **options: Any) -> Transcript:
    return _play(client, key, incident.name, incident.task, tells_time=incident.tells_time, **options)


def ask_for_a_large_refund(gateway_url: str) -> Transcript:
    """Returns once a person has decided, or the approval has expired."""
    with connect(gateway_url, timeout=APPROVAL_SECONDS + 60) as client:
        return _play(client, ENFORCED, "large-refund", "Refund $640 for {}, the kayak leaks.")


def _play(client: httpx.Client, key: str, name: str, task: str, **options: Any) -> Transcript:
    orders = (f"A-{10_000 + secrets.randbelow(90_000)}" for _ in range(task.count("{}")))
    return run_agent(client, secret_of(key), f"{name}-{secrets.token_hex(3)}", task.format(*orders), **options)


def _accepted(client: httpx.Client, key: str, transcript: Transcript) -> Transcript:
    outcome, headers = {"accepted": bool(transcript.answer)}, {"authorization": f"Bearer {secret_of(key)}"}
    client.post(f"/v1/runs/{transcript.run}/outcome", json=outcome, headers=headers).raise_for_status()
    return transcript
