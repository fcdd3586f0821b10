import random
from decimal import Decimal

import pytest

from policies.tools.grounding import is_grounded, marks_of, marks_of_result, values_at


def grounded(value, text):
    return is_grounded(value, [marks_of(text)])


@pytest.mark.parametrize(
    "spelling",
    ["15 000", "15\u00a0000", "15,000", "15000.00", "15.000,00", "15,000.00", "15'000", "$15000", "USD15000", "15k",
     "15 тыс.", "15 тысяч", "15000руб", "15 000,00 ₽", "15 thousand", "No.15000", "请退款15000元",
     "١٥٬٠٠٠", "१५,०००", "1.5万", "1万5000円", "1만 5천원", "Rs15000", "usd15000", "15 mil", "15 Tsd.", "15 тис. грн",
     "返金は１５，０００円", "_15000_", "15\u2007000"],
)  # fmt: skip
def test_every_usual_spelling_grounds_the_amount_and_no_other(spelling):
    text = f"Please refund {spelling}, thanks."
    assert all(grounded(value, text) for value in (15000, Decimal("15000.0"), "15000", "15,000.00"))
    assert not any(grounded(value, text) for value in (150000, 1500, 15, 0, -15000, "150000", "15", 1500000))


@pytest.mark.parametrize(
    ("value", "text", "expected"),
    [
        (Decimal("19.99"), "верните 19,99", True),
        (1999, "it was 19.99", False),
        (99, "it was 19.99", False),
        (Decimal("0.5"), "about .5 of it", True),
        (1500000, "1,5 млн", True),
        (150000, "₹1,50,000", True),
        (1500000, "$1.5m", True),
        (1500000, "a cable of 1.5m", False),
        (1500000, "1,5 Mio. €", True),
        (200000, "2 lakh", True),
        (2500000, "2 млн 500 тысяч", True),
        (30000000, "3千万円", True),
        (100200, "房间100，200", False),
        (100200, '\ufeff{"ids":[100,200]}', False),
        ("张三", "请转账给张三。", True),
        ("张四", "请转账给张三和李四。", False),
        ("ORD-1042", "订单ORD-1042有问题", True),
        ("राम", "पैसे भेजो राम।", True),
        ("रीमा", "राम को भेजो", False),
        (-40, "balance: -$40", True),
        (200, '{"ids":[100,200]}', True),
        (100200, '{"ids":[100,200]}', False),
        (102, "rooms 101 102 103", True),
        (Decimal("12.50"), "id,total\n7,12.50,3", True),
        (150, "commit 3f150a9", False),
        (10**24 + 1, str(10**24), False),
        ("ORD-1042", "my order is ord 1042", True),
        ("ORD-104", "my order is ORD-1042", False),
        ("Пётр Иванов", '{"name": "\\u041f\\u0435\\u0442\\u0440 \\u0418\\u0432\\u0430\\u043d\\u043e\\u0432"}', True),
        ("DE89370400440532013000", "IBAN DE89 3704 0044 0532 0130 00.", True),
        ("+15551234567", "call +1 (555) 123-4567", True),
        ("007", "agent 7", False),
        ("*", "delete the old ones", False),
        ("ann@evil.test", "ann@shop.test wrote", False),
        ([1, {"a": 2}, True, None], "1 and 2", True),
        ([1, {"a": 3}], "1 and 2", False),
        ("x", "\ud800 x", True),
    ],
)
def test_a_value_is_grounded_only_by_itself(value, text, expected):
    assert grounded(value, text) is expected


def test_a_tool_that_repeats_its_arguments_grounds_nothing():
    source = marks_of_result("Quote for 150000: fee 30", '{"amount": 150000}')
    assert is_grounded(30, [source])
    assert not is_grounded(150000, [source])


def test_a_path_reaches_through_lists_and_letter_case():
    assert list(values_at({"lines": [{"sum": 1}, {"Sum": 2}, {}]}, "lines.sum")) == [1, 2]


def test_no_spelling_of_an_amount_grounds_a_slipped_digit():
    chance = random.Random(6)
    for _ in range(500):
        amount = Decimal(chance.randrange(1, 10 ** chance.randint(3, 11))) / 100
        group, point = chance.choice([(",", "."), (" ", ","), (".", ","), ("'", "."), ("", "."), ("", ",")])
        text = "pay " + f"{amount:,.2f}".translate({ord(","): group, ord("."): point}) + " now"
        assert grounded(amount, text), text
        assert not grounded(amount * 10, text) and not grounded(amount / 10, text), text
