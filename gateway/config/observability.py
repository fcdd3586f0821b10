"""The journal, alerts and traces."""

from typing import Annotated, Literal

from pydantic import Field

from gateway.config.section import Section, Word

AlertKind = Literal["cost_spike", "costly_run", "cache_drop", "tool_drift", "model_change"]


class JournalSettings(Section):
    days: float = Field(default=7, gt=0, le=3650)
    """How long a step is kept."""
    max_steps: int = Field(default=100_000, ge=0, le=2_000_000)
    """The most steps kept, over all keys; the oldest go first. With 0, only the totals over time are kept."""
    content: bool = False
    """Also keeps scrubbed, encrypted excerpts of each step's new messages and of its reply."""


class AlertSettings(Section):
    disabled: list[Annotated[AlertKind, Word]] = []
    """The kinds that are never raised."""
    spike_factor: float = Field(default=5, gt=1)
    """A cost spike is five minutes that cost this many times the key's baseline."""
    run_factor: float = Field(default=10, gt=1)
    """A costly run costs this many times the key's usual run."""
    min_usd: float = Field(default=0.5, ge=0)
    """Neither is raised for less."""
    min_steps: int = Field(default=20, ge=1)
    """Cache hits and tool rates are judged only over this many answered steps, now and in the baseline."""
    check_seconds: float = Field(default=15, ge=0.1, le=120)
    """The time between checks."""
    quiet_minutes: float = Field(default=60, gt=0, le=10_080)
    """An incident ends when its condition has not held for this long."""


class TraceSettings(Section):
    keep_above_usd: float = Field(default=0.1, ge=0)
    """A request that costs more is exported whatever the sampler says, as errors and refusals are."""


class ObservabilitySettings(Section):
    journal: JournalSettings = Field(default_factory=JournalSettings)
    """What is kept of each step, and for how long."""
    alerts: AlertSettings = Field(default_factory=AlertSettings)
    """When the gateway raises an alert of its own."""
    traces: TraceSettings = Field(default_factory=TraceSettings)
    """What sampling never drops. The `OTEL_*` variables set the rest."""
