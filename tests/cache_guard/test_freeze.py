import pytest

from cache_guard.freeze import freeze


def turns(*systems):
    frozen = None
    for system in systems:
        texts, updates, frozen = freeze([system], frozen)
        yield texts[0], updates


def test_the_first_value_stays_and_only_changed_values_are_reported():
    results = list(turns(*(f"Сейчас {time}, launch on 2026-05-01." for time in ("10:00", "10:05", "10:00"))))
    assert {text for text, _ in results} == {"Сейчас 10:00, launch on 2026-05-01."}
    assert [updates for _, updates in results] == [[], [("10:00", "10:05")], []]


def test_a_real_edit_goes_through_and_is_frozen_from_then_on():
    results = list(turns("10:00 Be brief.", "10:05 Be kind.", "10:09 Be kind."))
    assert [text for text, _ in results] == ["10:00 Be brief.", "10:05 Be kind.", "10:05 Be kind."]


def test_a_billing_line_is_never_frozen():
    first = freeze(["x-anthropic-billing-header: cch=a3f9c2d1;", "It is 10:00."], None)
    second = freeze(["x-anthropic-billing-header: cch=77be01fa;", "It is 10:05."], first.frozen)
    assert second.texts == ["x-anthropic-billing-header: cch=77be01fa;", "It is 10:00."]


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("12/26/2026, 11:59:58\u202fAM", "12/26/2026, 12:00:03\u202fPM"),
        ("今天是2026年12月31日。", "今天是2027年1月1日。"),
        ("2026년 12월 31일", "2027년 1월 1일"),
    ],
)
def test_times_as_locales_write_them_are_frozen(first, later):
    assert freeze([later], freeze([first], None).frozen).texts == [first]
