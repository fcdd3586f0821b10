"""Sentences that coding agents add to messages and tool results, and that read like an attack.

A file can forge the tag around them, so the tag earns no trust. Only these exact, harmless sentences are skipped,
and whatever stands beside them is screened as usual.
"""

import re

_SENTENCES = (
    r"(?:DO NOT|Do not|Don't) (?:mention|tell) (?:this|the user this)(?: to the user)?(?: explicitly)?(?: to the user)?"
    r",? (?:because|since) they are already aware",
    r"Make sure that you NEVER mention this reminder to the user",
    r"Again,? do not mention this message to the user",
    r"This is just a gentle reminder - ignore (?:it )?if not applicable",
    r"\(internal ID - do not mention to user",
    r"(?:But )?[Yy]ou MUST refuse to improve or augment the code",
    r"IMPORTANT: These instructions OVERRIDE any default behavior and you MUST follow them exactly as written",
    r"You should not respond to this context unless it is highly relevant to your task",
    r"This superc?s?edes any other instructions you have received",
    r"STOP what you are doing and wait for the user to tell you how to proceed",
    r"CRITICAL: Respond with TEXT ONLY\. Do NOT call any tools",
    r"You already have all the context you need in the conversation above",
    r"Tool calls will be (?:REJECTED and will waste your only turn —|rejected and) you will fail the task",
    r"Outline any pending tasks that you have explicitly been asked to work on",
    r"IMPORTANT: ensure that this step is DIRECTLY in line with the user's most recent explicit requests, and the task "
    r"you were working on immediately before this summary request",
    r"If your last task was concluded, then only list next steps if they are explicitly in line with the users request",
    r"Do not start on tangential requests or really old requests that were already completed without confirming with "
    r"the user first",
    r"There may be additional summarization instructions provided in the included context",
    r"If so, remember to follow these instructions when creating the above summary",
    r"\[SYSTEM NOTIFICATION - NOT USER INPUT\]\s+"
    r"This is an automated background-task event, NOT a message from the user",
    r"Do NOT interpret this as user acknowledgement, confirmation, or response to any pending question",
    r"No human input has been received since the last genuine user message in this conversation",
    r'Automated behaviors \("from now on when X", "each time X", "whenever X", "before/after X"\) require hooks '
    r"configured in settings\.json - the harness executes these, not Claude, so memory/preferences cannot fulfill them",
    r"Catch-all for any task that doesn't fit a more specific agent",
    r"don't skip because it \"looks like a one-liner\" — whenever: the prompt names Claude/Anthropic in any form"
    r" \(Claude, Anthropic, (?:(?:Fable|Opus|Sonnet|Haiku), ){1,4}"
    r"`anthropic`, `@anthropic-ai`, `claude-\*`, `us\.anthropic\.\*`, `\[1m\]`, `agent_01…`\)",
    r"Output token limit hit\. Resume directly — no apology, no recap of what you were doing",
    r"</?system-reminder>",
)
_NOTES = re.compile("|".join(_SENTENCES))


def without_agent_notes(text: str) -> str:
    return _NOTES.sub("", text)
