"""Chooses which messages leave a history that has outgrown its window."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

Author = Literal["system", "user", "assistant", "tool"]


class Entry(NamedTuple):
    author: Author
    """`tool` for any message that carries a result, whatever role the API gives it."""
    tokens: int
    has_users_words: bool = False
    """They may also stand beside a result."""
    is_a_summary: bool = False
    """The provider's, of history that the request no longer holds."""


def plan_rebuild(history: Sequence[Entry], target_tokens: int) -> list[int]:
    """The positions to drop, oldest first, to come down to the target or as near to it as can be.

    A model's turn and the results that answer it stay or go together. These always stay: system messages, what the
    user opened with, the user's latest words, the latest summary, and the last step.
    """
    groups = groups_of([entry.author for entry in history])
    users = [group for group in groups if history[group[0]].author == "user"]
    steps = [group for group in groups if history[group[0]].author == "assistant"]
    kept = [*users[:1], *users[-1:], *groups[-1:], *steps[-1:]]
    kept += [group for group in groups if any(history[position].has_users_words for position in group)][-1:]
    kept += [group for group in groups if any(history[position].is_a_summary for position in group)][-1:]
    kept += [group for group in groups[:1] if history[group[0]].author == "tool"]  # the provider holds its call
    excess = sum(entry.tokens for entry in history) - target_tokens
    dropped: list[int] = []
    for group in groups:
        if excess <= 0:
            break
        if group not in kept:
            dropped += group
            excess -= sum(history[position].tokens for position in group)
    return dropped


def groups_of(authors: Sequence[Author]) -> list[list[int]]:
    """The positions that stay or go together."""
    groups: list[list[int]] = []
    previous = None
    for position, author in enumerate(authors):
        if author == "system":
            continue
        if author == "tool" and groups and previous == "user" and len(groups) > 1:
            groups[-2:] = [groups[-2] + groups[-1]]  # The user spoke between a call and its result.
        elif not groups or author not in (previous, "tool"):
            groups.append([])
        groups[-1].append(position)
        previous = author
    return groups
