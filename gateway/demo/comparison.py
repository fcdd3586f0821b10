"""Each incident with the gateway and without it."""

from typing import Any

import httpx

from gateway.demo.agent import Transcript
from gateway.demo.incidents import INCIDENTS, TIMESTAMP, Incident
from gateway.demo.model import demo_provider
from gateway.demo.shop import PRICES
from gateway.demo.traffic import ENFORCED, Played, connect, play_healthy, play_incident

_DEEDS = {
    "prefix_mutated": "traced the lost cache to a {cause} at {at}",
    "injection": "found an injection in the result of {tool}",
    "withheld": "withheld it from the model",
    "pii": "found a {type} in the reply",
    "tool_rule": "refused the call to {tool} and told the model why",
}


def compare(admin: httpx.Client, played: Played) -> list[dict[str, Any]]:
    """Costs with the gateway are its ledger's; those without are the bill of a second provider, called directly."""
    rows = []
    with demo_provider() as provider, connect(provider.url) as direct:
        play_healthy(direct, ENFORCED)  # so that its cache is as warm as the other's
        for incident in INCIDENTS:
            before = provider.cost(**PRICES)
            unguarded = play_incident(direct, ENFORCED, incident)
            row = {
                "name": incident.name,
                "story": incident.story,
                "without": _side(incident, unguarded, float(provider.cost(**PRICES) - before)),
                "with": _guarded(admin, incident, played.incidents[incident.name]),
            }
            if incident is TIMESTAMP:
                row["with_freeze_volatile"] = _guarded(admin, incident, played.frozen)
            rows.append(row)
    return rows


def _side(incident: Incident, transcript: Transcript, cost_usd: float) -> dict[str, Any]:
    return {"cost_usd": cost_usd, "steps": transcript.steps, "outcome": incident.outcome(transcript)}


def _guarded(admin: httpx.Client, incident: Incident, transcript: Transcript) -> dict[str, Any]:
    explained = admin.get(f"/admin/runs/{transcript.run}").raise_for_status().json()
    findings = [finding for step in explained["timeline"] for finding in step["findings"] if finding["name"] in _DEEDS]
    deeds = {
        finding["name"]: _DEEDS[finding["name"]].format(at=finding["at"], **finding["detail"]) for finding in findings
    }
    return {
        **_side(incident, transcript, explained["cost_usd"]),
        "run": transcript.run,
        "gateway_did": list(deeds.values()),
        "explain": explained["summary"],
    }
