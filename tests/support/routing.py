"""Provider entries for tests with several deployments."""


def deployment(provider, api="openai", **options):
    """A `providers` entry for a scripted provider, with a key of its own unless `api_key=None`."""
    entry = {"api": api, "base_url": provider.url + ("/v1" if api == "openai" else ""), "api_key": "sk-held"} | options
    return {name: value for name, value in entry.items() if value is not None}


def answered_by(step):
    assert step.refusal is None, step.refusal
    return step.headers["x-tidegate-model"]
