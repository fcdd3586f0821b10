"""Print labelled rows for benchmarks.pii_quality, by filling a file of templates with made-up values.

    python -m benchmarks.pii_rows benchmarks/pii_rows/first.txt > rows.jsonl

A model wrote and labelled the templates; they name no real people. A line is a text, with ¶ for a line break;
a line "== name" names the source of those below. ‹TYPE shape› is a labelled value and ‹shape› a look-alike.
A shape is a name in NAMED, or text in which # is a digit, % a digit from 2 to 9, and {x8} is 8 characters of
alphabet x. A card, IBAN, INN or SNILS has its check digits made right.
"""

import base64
import json
import random
import re
import string
import sys
from pathlib import Path

rng = random.Random(1)
ALPHANUMERIC = string.ascii_letters + string.digits
ALPHABETS = {
    "d": string.digits,
    "x": "0123456789abcdef",
    "l": string.ascii_lowercase + string.digits,
    "U": string.ascii_uppercase + string.digits,
    "a": ALPHANUMERIC,
    "u": ALPHANUMERIC + "-_",
    "b": ALPHANUMERIC + "+/",
}


def one_of(words: str) -> str:
    return rng.choice(words.split())


def draw(shape: str) -> str:
    if shape in NAMED:
        return NAMED[shape]()
    shape = re.sub("[#%]", lambda mark: str(rng.randint(0 if mark[0] == "#" else 2, 9)), shape)
    return re.sub(r"\{(\w)(\d+)}", lambda run: "".join(rng.choices(ALPHABETS[run[1]], k=int(run[2]))), shape)


def email() -> str:
    first, last = one_of("mira tobin ansel ilka oren Dana lev"), one_of("varnel okbridge Tessaly drumov quill")
    local = one_of(f"{first}.{last} {first[0]}{last} {first}_{last}## {first} {first}.{last} {first}+shop")
    return draw(local) + "@" + one_of("gmail.com outlook.com yandex.ru mail.ru gmx.de varnelworks.co.uk cs.okbr.edu")


def jwt() -> str:
    parts = ('{"alg":"HS256","typ":"JWT"}', json.dumps({"sub": draw("{d8}"), "exp": int(draw("17{d8}"))}))
    return ".".join([*(base64.urlsafe_b64encode(part.encode()).decode().rstrip("=") for part in parts), draw("{u43}")])


def pem(kind: str, line_break: str = "\n") -> str:
    body = [draw("{b64}") for _ in range(4)]
    return line_break.join([f"-----BEGIN {kind}-----", *body, f"-----END {kind}-----"])


NAMED = {
    "email": email,
    "ip": lambda: one_of("31 46 62 77 85 91 109 178 185 213") + "".join(f".{rng.randint(1, 254)}" for _ in range(3)),
    "ssn": lambda: draw("4##-%#-%###"),
    "uuid": lambda: draw("{x8}-{x4}-4{x3}-a{x3}-{x12}"),
    "password": lambda: one_of("Winter Maple tiger Blue_Heron sunfl0wer Kofe") + draw(one_of("20##! ## #### !## $#x")),
    "jwt": jwt,
    "rsa": lambda: pem("RSA PRIVATE KEY"),
    "openssh": lambda: pem("OPENSSH PRIVATE KEY"),
    "escaped-key": lambda: pem("PRIVATE KEY", "\\n"),
    "certificate": lambda: pem("CERTIFICATE"),
}


def is_valid(kind: str, value: str) -> bool:
    digits = [int(digit) for digit in re.findall(r"\d", value)]
    if kind == "CREDIT_CARD":
        return sum(sum(divmod(digit * (1 + at % 2), 10)) for at, digit in enumerate(reversed(digits))) % 10 == 0
    if kind == "IBAN":
        compact = value.replace(" ", "")
        return int("".join(str(int(sign, 36)) for sign in compact[4:] + compact[:4])) % 97 == 1
    if kind == "SNILS":
        return sum(digit * (9 - at) for at, digit in enumerate(digits[:9])) % 101 % 100 == digits[9] * 10 + digits[10]
    if kind == "INN":
        weights = (3, 7, 2, 4, 10, 3, 5, 9, 4, 6, 8)
        checks = (9,) if len(digits) == 10 else (10, 11)
        return all(sum(map(int.__mul__, weights[-at:], digits)) % 11 % 10 == digits[at] for at in checks)
    return True


def fill(template: str) -> dict:
    text, spans = "", []
    for at, part in enumerate(re.split("[‹›]", template.replace("¶", "\n"))):
        if at % 2:
            kind, shape = re.fullmatch(
                r"(?:(EMAIL|PHONE|CREDIT_CARD|IBAN|SSN|IP|GOV_ID|INN|SNILS|SECRET) )?(.+)", part
            ).groups()
            while not is_valid(kind, part := draw(shape)):
                pass
            if kind:
                kind = "GOV_ID" if kind in ("INN", "SNILS") else kind
                spans.append({"start": len(text), "end": len(text) + len(part), "type": kind})
        text += part
    return {"text": text, "spans": spans}


if __name__ == "__main__":
    source = ""
    for line in Path(sys.argv[1]).read_text(encoding="utf-8").splitlines():
        if line.startswith("== "):
            source = line[3:]
        else:
            print(json.dumps(fill(line) | {"source": source}))
