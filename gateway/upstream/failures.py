"""What a failed attempt says about trying again."""

import math
import time
from email.utils import parsedate_to_datetime

from gateway.pipeline.attempt import Attempt

_PASSING = (408, 409, 429)
_ACCOUNT_FAULTS = (401, 402, 403)


def may_pass(attempt: Attempt) -> bool:
    """Whether the same call could succeed a little later."""
    if attempt.response is None or attempt.response.is_success:
        return not attempt.reply.prompt_was_too_long
    return attempt.response.header(b"x-should-retry") != "false" and _is_transient(attempt.status)


def may_work_elsewhere(attempt: Attempt) -> bool:
    """False where the fault is the request's, or that of the caller's own key."""
    status = attempt.status
    if status in _ACCOUNT_FAULTS:
        return not attempt.target.provider.takes_callers_key or attempt.reason == "fallback"
    return status < 400 or status == 404 or _is_transient(status)


def is_the_deployments_fault(attempt: Attempt) -> bool:
    """One caller's oversized prompt, or a limit on their own key, must not send everyone else away."""
    if 400 <= attempt.status < 500 and attempt.target.provider.takes_callers_key:
        return False
    return may_work_elsewhere(attempt) and not attempt.reply.prompt_was_too_long


def retry_after(attempt: Attempt) -> float | None:
    """The seconds that the provider asked for, in any of its three ways."""
    if (response := attempt.response) is None:
        return None
    for name, unit in ((b"retry-after-ms", 0.001), (b"retry-after", 1)):
        try:
            if math.isfinite(seconds := float(response.header(name)) * unit):
                return max(seconds, 0)
        except ValueError:
            continue
    try:
        return max(parsedate_to_datetime(response.header(b"retry-after")).timestamp() - time.time(), 0)
    except (ValueError, OverflowError):
        return None


def _is_transient(status: int) -> bool:
    return status in _PASSING or status >= 500
