UNPRICED = {"unpriced", "cost_estimated"}
"""A client's default model can be newer than the price table."""


def runs_of(gateway):
    """The steps of each run in the journal, the oldest run first."""
    runs = sorted(gateway.admin("GET", "/admin/runs").json()["runs"], key=lambda run: run["started_at"])
    return [gateway.admin("GET", f"/admin/runs/{run['run']}").json()["timeline"] for run in runs]


def each(field, steps):
    return [step[field] for step in steps]


def flags(steps):
    return {flag for step in steps for flag in step["flags"]}
