"""The one object that travels through the stages. They add to it and remove nothing."""

import re
import time
from dataclasses import dataclass, field
from operator import attrgetter
from random import getrandbits
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from cache_guard.prompt import without_data
from gateway.config.policy import DEFAULT, Policy
from gateway.config.root import Config
from gateway.dialects.dialect import Dialect
from gateway.dialects.document import Path, format_path
from gateway.dialects.segments import Segment
from gateway.dialects.view import RequestView
from gateway.keys.caller import Caller
from gateway.pipeline.attempt import Attempt
from gateway.pipeline.client import Client
from gateway.pipeline.inbound import Inbound
from gateway.pipeline.refusal import Refusal
from gateway.upstream.target import Target

if TYPE_CHECKING:
    from gateway.state.edits import Edits
    from gateway.state.turns import Turn

MAX_FINDINGS = 200
TRACE = "trace"
"""Remembered for the next step's link, if the caller named the trace."""

_TRACEPARENT = re.compile(r"[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-")
_cost_of = attrgetter("cost")

Link = Literal["", "echo", "history", "response", "session"]
"""What tied a request to the turn before it: the reply that it echoes, the history that it repeats,
`previous_response_id`, or only a header. The last is no proof of one branch: it may be compaction or a sub-agent."""


def new_id() -> str:
    return f"{getrandbits(80):020x}"


def new_run_id() -> str:
    """It starts with the time, so that the accounts of runs that start together share pages in SQLite."""
    return f"{time.time_ns() >> 24 & 0xFFFF_FFFF:08x}{getrandbits(48):012x}"


def _own_trace_id(exchange_id: str) -> str:
    """It follows from the id, so the next step can link to it with nothing stored."""
    return exchange_id + exchange_id[:12]


class Finding(NamedTuple):
    name: str
    """As it appears in `x-tidegate-flags`."""
    stage: str
    at: str
    detail: dict[str, Any]


Timing = tuple[str, float, float, int | None]
"""A stage, its start on `time.perf_counter`'s clock, its seconds, and the index of its attempt."""


@dataclass(slots=True)
class Identity:
    """Ids are unique only within the caller's tenant."""

    run: str = ""
    """Empty for a call that belongs to no run, such as embeddings."""
    conversation: str = ""
    branch: str = ""
    session: str = ""
    """The client's own name for the conversation, if it has one."""
    agent: str = ""
    """The client's own name for a sub-agent."""
    step: int = 1
    """The place in this branch's part of the run. The ledger counts the whole run's steps."""
    starts_run: bool = True
    """The turn before, if any, belongs to another run."""
    link: Link = ""
    is_proven: bool = False
    """More than equal text ties it to `previous`, which therefore cannot be of someone else's conversation."""
    stands_alone: bool = False
    """It shares a named run with `previous`, but no history: it is another task of that run, or a helper's call."""
    previous: "Turn | None" = None


@dataclass(slots=True, eq=False)
class Exchange:
    config: Config
    inbound: Inbound
    dialect: Dialect
    client: Client
    side_call: bool = False
    """It generates nothing, so it passes only `authenticate`."""
    id: str = field(default_factory=new_id)
    received_at: float = field(default_factory=time.time)
    started: float = field(default_factory=time.perf_counter)

    caller: Caller = field(default_factory=Caller)
    policy: Policy = field(init=False)
    """The caller's, from `authenticate` on."""
    observing: bool = field(init=False)
    request: RequestView = field(init=False)
    """The client's own messages, from `validate` on. Change its prompt only through `edits`."""
    size: int = 0
    """Of the decoded body, in bytes."""
    identity: Identity = field(default_factory=Identity)
    new_messages: list[Segment] = field(default_factory=list)
    """What was added since the turn before, the echoed reply included. With no such turn, everything."""
    unseen_messages: list[Segment] = field(default_factory=list)
    """What no stage has seen: the new messages, or all of them if the earlier history is not as it was."""
    edits: "Edits" = field(init=False)
    targets: list[Target] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)

    stage: str = ""
    """The one that is running."""
    timings: list[Timing] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    flags: dict[str, None] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    """Each stage's decisions under its name: JSON with no content, for spans and the journal."""
    scratch: dict[str, Any] = field(default_factory=dict)
    """What a stage hands to its later hooks, or to another stage. It is never stored."""
    headers: dict[str, str] = field(default_factory=dict)
    """For the response, a refusal included."""
    status: int = 0
    refusal: Refusal | None = None

    recalled: dict[str, Any] = field(default_factory=dict)
    remembered: dict[str, Any] = field(default_factory=dict)
    rows: list[tuple[str, bytes, float | None]] = field(default_factory=list)
    """Keys, values and lifetimes that go to the store with the turn, in the same round trip."""

    def __post_init__(self) -> None:
        self.apply_policy(DEFAULT)

    def apply_policy(self, name: str) -> None:
        self.policy = self.config.policies[name]
        self.observing = self.policy.mode == "observe"

    @property
    def cost(self) -> int:
        return sum(map(_cost_of, self.attempts))

    def flag(self, name: str, at: Path = (), **detail: Any) -> None:
        """Records a finding. `detail` is JSON with no content but scrubbed excerpts."""
        self.flags[name] = None
        if len(self.findings) < MAX_FINDINGS:
            self.findings.append(Finding(name, self.stage, format_path(without_data(at))[:200], detail))

    def forget_the_last_attempt(self) -> None:
        """For one that was skipped before any call. Reports take the last attempt for the one that answered."""
        self.attempts.pop()
        skipped = len(self.attempts)
        self.timings = [(name, start, seconds, of) for name, start, seconds, of in self.timings if of != skipped]

    def refuse(self, refusal: Refusal, at: Path = ()) -> None:
        """Raises the refusal. Under `mode: observe` it flags the code and returns."""
        if not self.observing:
            raise refusal
        self.flag(refusal.code, at, would_refuse=True)

    def recall(self, name: str) -> Any:
        """What was last remembered on this branch, or None. It may be of an earlier run: see `identity.starts_run`."""
        return self.recalled.get(name)

    def remember(self, name: str, value: Any) -> None:
        """Keeps small JSON with no content for later turns, if this one is answered. None forgets."""
        self.remembered[name] = value

    def callers_span(self) -> tuple[str, str]:
        """The trace and span in `traceparent`; both empty without a valid one."""
        header = self.inbound.headers.get("traceparent")
        found = header and _TRACEPARENT.match(header)
        return (found[1], found[2]) if found else ("", "")

    def release(self) -> None:
        """Unties the reference cycles at the end. The bodies would otherwise stay until the next garbage collection."""
        for attempt in self.attempts:
            attempt.reply.listener = None
            attempt.scratch.clear()
            if attempt.failure:
                _drop_frames(attempt.failure)
        if self.refusal:
            _drop_frames(self.refusal)
        self.scratch.clear()
        if hasattr(self, "edits"):
            self.edits.return_segments()

    def snapshot(self) -> dict[str, Any]:
        """JSON that explains the request afterwards, and holds no content."""
        caller, identity, request = self.caller, self.identity, getattr(self, "request", None)
        trace_id, parent_span_id = self.callers_span()
        previous_id = identity.previous.exchange if identity.previous else ""
        return {
            "id": self.id,
            "at": self.received_at,
            "started": self.started,
            "seconds": time.perf_counter() - self.started,
            "method": self.inbound.method,
            "dialect": "side_call" if self.side_call else self.dialect.name,
            "model": request.model[:200] if request else "",
            "stream": bool(request and request.stream),
            "size": self.size,
            "tenant": caller.tenant,
            "key": caller.key,
            "team": caller.team,
            "user": caller.user,
            "policy": caller.policy,
            "run": identity.run,
            "conversation": identity.conversation,
            "session": identity.session,
            "agent": identity.agent,
            "step": identity.step,
            "previous_id": previous_id,
            "previous_trace_id": previous_id and (self.recall(TRACE) or _own_trace_id(previous_id)),
            "traceparent": self.inbound.headers["traceparent"][:55] if trace_id else "",
            "trace_id": trace_id or _own_trace_id(self.id),
            "parent_span_id": parent_span_id,
            "status": self.status,
            "error": self.refusal.code if self.refusal else None,
            "cost": self.cost,
            "flags": list(self.flags),
            "findings": list(map(Finding._asdict, self.findings)),
            "timings": self.timings,
            "attempts": list(map(Attempt.snapshot, self.attempts)),
            "details": self.details,
        }


def _drop_frames(error: BaseException | None) -> None:
    while error is not None:
        error.__traceback__, error = None, error.__context__
