"""Small prompts in no provider's format."""

import json

from cache_guard.fingerprint import Fingerprint
from cache_guard.guard import Guard
from cache_guard.prompt import Prompt, piece
from cache_guard.traits import Anatomy

GLOSSARY = "\n".join(f"term number {n} is translated as mot numéro {n}" for n in range(200))


def anatomy(part):
    value = part.value
    ordered = tuple((key,) for key in ("schema", "arguments") if isinstance(value, dict) and key in value)
    return Anatomy(ordered, authored=isinstance(value, str) or value.get("role", "user") == "user")


def user(text):
    return {"role": "user", "content": text}


def history(steps, start=0):
    messages = []
    for n in range(start, start + steps):
        messages += {"role": "model", "arguments": {"q": n, "page": 1}}, {"role": "tool", "content": f"result {n}"}
    return messages


def prompt(messages, system="Be brief.", tools=(), model="m", **settings):
    return Prompt(
        model,
        [piece(("tools", index), tool) for index, tool in enumerate(tools)],
        [piece(("system",), system)] if system else [],
        [piece(("messages", index), message) for index, message in enumerate(messages)],
        [piece((name,), value) for name, value in settings.items()],
    )


def inspect(first, second, **options):
    guard = Guard(anatomy)
    stored = json.loads(json.dumps(guard.read(first).fingerprint().dump()))
    return guard.next_turn(guard.read(second), Fingerprint.load(stored), **options)
