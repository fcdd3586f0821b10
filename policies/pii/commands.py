"""Passwords given to well-known commands as options: `curl -u ann:...`, `mysql -p...`, `sshpass -p ...`."""

import re

from policies.pii.spans import END, Detector, Hit, undecided
from policies.pii.values import is_stand_in

_REACH = 128
_OPTION = re.compile(r"-(?<= -)(?:[up]|-user)")
_COMMAND = re.compile(
    r".*\b(curl|mysql|mariadb|sshpass|docker login)(?:dump|admin)?(?= )(?:[^\n\x85|;&]|\\\n)*\Z", re.S
)
_IN_VIEW = re.compile(rf" ?[^\s`{END}]{{0,200}}")
_VALUE = r"[\"＂']?(?!\$)([^\s\"＂'`;]{4,})"
_SEPARATE, _ATTACHED = re.compile("-p " + _VALUE), re.compile("-p" + _VALUE)
_SHAPES = {
    "curl": re.compile(r"(?:-u ?|--user )[\"＂']?[^\s:\"＂]+:" + _VALUE),
    "mysql": _ATTACHED,  # after a space comes the database's name
    "mariadb": _ATTACHED,
    "sshpass": re.compile("(?<=sshpass )-p ?" + _VALUE),  # a later -p is the port of ssh
    "docker login": _SEPARATE,
}


def _read(text: str, lower: str, anchor: re.Match[str]) -> Hit | None:
    at = anchor.start()
    command = _COMMAND.match(lower[max(0, at - _REACH) : at])
    if not command:
        return None
    view = _IN_VIEW.match(text, anchor.end())
    assert view
    if view.end() >= len(text):
        return undecided(at)
    found = _SHAPES[command[1]].match(text, at, view.end())
    return (*found.span(1), "SECRET") if found and not is_stand_in(found[1]) else None


COMMANDS = Detector(re.compile("-[up]"), {" -(?:[up]|-user)": _OPTION.finditer}, _read)
