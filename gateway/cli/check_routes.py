"""`tidegate check --route`: where a request would go as the first step of a run. It calls no provider."""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gateway.cli.check_requests import parse_request
from gateway.cli.options import CommandError
from gateway.config.policy import DEFAULT
from gateway.config.root import Config
from gateway.config.section import nearest
from gateway.dialects.exact_json import JsonError
from gateway.dialects.translation.bridges import BRIDGES, carry
from gateway.dialects.translation.carrying import Untranslatable
from gateway.dialects.translation.chat_quirks import avoid_refused, fit_untranslated
from gateway.dialects.view import ShapeError
from gateway.keys.caller import Caller
from gateway.pipeline.refusal import Refusal
from gateway.upstream.routing.decision import asked_mode
from gateway.upstream.routing.facts import Facts, run_money
from gateway.upstream.routing.router import Router, level_of
from gateway.upstream.target import Target
from policies.routing.rules import condition


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("where a request would go")
    group.add_argument("--route", type=Path, metavar="FILE.json", help="a request body")
    caller = group.add_mutually_exclusive_group()
    caller.add_argument("--key", metavar="NAME", help="as this configured key")
    caller.add_argument("--policy", metavar="NAME", help=f"under this policy (default: {DEFAULT})")
    group.add_argument("--header", action="append", default=[], metavar="'NAME: VALUE'", help="with this header")


def run(arguments: argparse.Namespace, config: Config) -> int | None:
    """1 if the request would be refused; None if this report was not asked for."""
    if arguments.route is None:
        if arguments.key or arguments.policy or arguments.header:
            raise CommandError("--key, --policy and --header need --route")
        for note in _notes(config):
            print(note, file=sys.stderr)
        return None
    caller = _caller(arguments, config)
    report: dict[str, Any] = {"policy": caller.policy}
    try:
        report |= _decide(config, caller, _facts(arguments, caller))
    except Refusal as refusal:
        report |= {"refused": refusal.code, "message": refusal.message}
    print(json.dumps(report, indent=2) if arguments.json else "\n".join(_lines(report)))
    return int("refused" in report or all("refused" in target for target in report["targets"]))


def _notes(config: Config) -> Iterator[str]:
    default = config.policies[DEFAULT]
    for name, policy in config.policies.items():
        for index, rule in enumerate(policy.routes if policy is default or policy.routes != default.routes else ()):
            reads = condition(rule.when).reads if rule.when else frozenset()
            if "interrupt" not in rule.model_fields_set and any(each.startswith("run.") for each in reads):
                yield (
                    f"note: policies.{name}.routes[{index}] reads `run`, but is checked only when a run or a "
                    "sub-agent starts. Add `interrupt: true` to check it at every step."
                )


def _caller(arguments: argparse.Namespace, config: Config) -> Caller:
    if (name := arguments.key) is not None:
        if (key := config.keys.get(name)) is None:
            raise CommandError(f"unknown key `{name}`; {nearest(name, config.keys)}")
        return Caller(key=name, policy=key.policy, team=key.team or "", attributes=key.attributes)
    if (policy := arguments.policy or DEFAULT) not in config.policies:
        raise CommandError(f"unknown policy `{policy}`; {nearest(policy, config.policies)}")
    return Caller(policy=policy)


def _facts(arguments: argparse.Namespace, caller: Caller) -> Facts:
    headers = {}
    for name, colon, value in (header.partition(":") for header in arguments.header):
        if not colon:
            raise CommandError(f"the header `{name}` must be written as 'NAME: VALUE'")
        headers[name.strip().lower()] = value.strip()
    caller.user = headers.get("x-tidegate-user", "")
    try:
        body = arguments.route.read_text("utf-8-sig").encode()
        dialect, request = parse_request(body)
    except UnicodeDecodeError:
        raise CommandError(f"{arguments.route} is not UTF-8 text") from None
    except (JsonError, ShapeError) as error:
        raise CommandError(f"{arguments.route}: {error}. It must hold one request body.") from None
    return Facts(request, dialect, len(body), headers, caller)


def _decide(config: Config, caller: Caller, facts: Facts) -> dict[str, Any]:
    policy, model, dialect = config.policies[caller.policy], facts.request.model, facts.dialect
    facts.known |= {"run.step": 1, **run_money(policy, 0)}
    router, undecided = Router(config, policy), list[str]()
    choice = router.winner(router.candidates(model, dialect), facts, undecided)
    return {
        "dialect": dialect.name,
        "complexity": facts["request.complexity"],
        "rule": choice.label,
        "undecided": undecided,
        "thinking": level_of(router.mode(choice, asked_mode(facts.headers)), facts) or "keep",
        "targets": [_target(config, each, facts) for each in router.targets(choice, model, dialect)],
    }


def _target(config: Config, target: Target, facts: Facts) -> dict[str, Any]:
    entry: dict[str, Any] = {"target": target.label}
    if facts.dialect.name in target.provider.spoken:
        is_detour = target.is_chat_detour(config, facts.dialect, facts.request.model)
        dropped = is_detour and fit_untranslated(facts.request.fork(), target.refused)
        return entry | ({"dropped": sorted(dropped)} if dropped else {})
    try:
        carried = carry(facts.dialect, facts.request)
    except Untranslatable as error:
        return entry | {"refused": str(error)}
    avoid_refused(carried, target.refused)
    return entry | {"translated_to": BRIDGES[facts.dialect.name].target.name, "dropped": sorted(carried.dropped)}


def _lines(report: dict[str, Any]) -> Iterator[str]:
    for name, value in report.items():
        if name != "targets" and value != []:
            yield f"{name}: {', '.join(value) if isinstance(value, list) else value}"
    for place, target in enumerate(report.get("targets", ()), 1):
        line = f"  {place}. {target['target']}"
        if "refused" in target:
            line += f", skipped: {target['refused']}"
        if "translated_to" in target:
            line += f", translated to {target['translated_to']}"
        yield line + (f" without {', '.join(target['dropped'])}" if target.get("dropped") else "")
