import json

import pytest

from policies.pii import scan
from policies.pii.exemptions import AllowList, KnownValues, is_example
from tests.policies.pii.samples import PASSWORD


def only(text):
    (span,) = scan(text)
    return span


@pytest.mark.parametrize(
    "text",
    ["a@example.com", "a@mail.Example.org", "a@shop.test", "10.0.0.1", "127.0.0.1", "0.0.0.0",
     "203.0.113.7", "255.255.255.0", "8.8.8.8", "2001:db8::1", "fe80::1", "ff:ff:ff:ff:ff:ff"],
)  # fmt: skip
def test_addresses_that_belong_to_nobody_are_examples(text):
    assert is_example(only(text))


@pytest.mark.parametrize("text", ["a@notexample.com", "a@example.com.acme.io", "81.2.69.142", "4111111111111111"])
def test_others_are_not(text):
    assert not is_example(only(text))


@pytest.mark.parametrize(
    ("text", "allowed"),
    [
        ("Help@ACME.io", True),
        ("help@acme.io.other.io", False),
        ("+1-800-555-2671", True),
        ("+1-800-555-2672", False),
        ("(800) 555-2671", True),
        ("+44 20 0555 2671", False),
        ("81.2.69.142", True),
        ("81.2.70.142", False),
    ],
)
def test_an_allow_list_takes_values_globs_and_networks(text, allowed):
    assert (only(text) in AllowList(["*@acme.io", "+1 (800) 555 2671", "81.2.69.0/24"])) is allowed


@pytest.mark.parametrize(
    ("said", "reply", "known"),
    [
        ("I am Joann@acme.io.", "joann@acme.io", True),
        ("I am joann@acme.io", "ann@acme.io", False),
        ("I am jo.ann@acme.io", "ann@acme.io", False),
        ("I am ann@acme.io.uk", "ann@acme.io", False),
        (json.dumps("from\nann@acme.io"), "ann@acme.io", True),
        ("it is 4155552671", "+1 (415) 555-2671", True),
        ("it is 4155552671", "+1 (415) 555-2672", False),
        ("host 181.2.69.142", "81.2.69.14", False),
        (f"use {PASSWORD}", f"password: {PASSWORD}", True),
    ],
)
def test_a_value_is_known_in_any_spelling_but_not_as_part_of_another(said, reply, known):
    assert (only(reply) in KnownValues([said])) is known


def test_hundreds_of_values_are_each_judged_rightly():
    known = KnownValues(f"user{number}@acme.io" for number in range(0, 300, 2))
    assert [only(f"user{number}@acme.io") in known for number in range(300)] == [True, False] * 150
