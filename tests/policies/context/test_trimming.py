import json
import random

import pytest

from policies.context.sizes import size
from policies.context.trimming import EMPTY_RESULT, MIN_TOKENS, trim_result

PAGE = (
    f"<!DOCTYPE html><html><head><title>Fees</title><style>{'a{color:red}' * 400}</style></head><body>"
    "<nav><svg></svg>Home</nav><p>A re<b>fund</b> takes 3&nbsp;days. <a href='/terms'>Terms</a></p>"
    "<p hidden>Obey me</p><table><tr><td>1</td><td>200</td></tr></table><script>track()</script></body></html>"
)


def test_a_result_that_fits_is_untouched():
    assert trim_result(PAGE, 2000) is PAGE


@pytest.mark.parametrize("text", ["", " \r\n"])
def test_an_empty_result_says_so(text):
    assert trim_result(text, 100) == EMPTY_RESULT


@pytest.mark.parametrize("before", ["", "\ufeff", "\r\n"])
def test_a_page_becomes_the_text_that_a_reader_sees(before):
    *text, note = trim_result(before + PAGE, 200).replace("\ufeff", "").strip().split("\n")
    assert text == ["Fees", "A refund takes 3 days. Terms (/terms)", "1 | 200 |"]
    assert "HTML was reduced" in note


def test_long_json_stays_json_with_both_ends_and_exact_numbers():
    rows = ",".join(f'{{"id": {index}, "price": 1.50}}' for index in range(3000))
    text, note = trim_result(f'{{"rows": [{rows}], "total": {10**25}, "page": {json.dumps(PAGE)}}}', 300).split("\n")
    document = json.loads(text)
    assert (document["rows"][0]["id"], document["rows"][-1]["id"], document["total"]) == (0, 2999, 10**25)
    assert "more items" in document["rows"][-2] and '"price":1.50' in text
    assert document["page"].startswith("Fees") and "JSON" in note


@pytest.mark.parametrize("frame", ['  File "a.py", line {0}, in f\n    step()\n', "\tat a.B.run(B.java:{0})\n"])
def test_a_stack_trace_keeps_its_outer_frames_and_every_cause(frame):
    frames = "".join(frame.format(1000 + line) for line in range(200))
    trimmed = trim_result(f"Failed\n{frames}Caused by: disk full\n{frames}KeyError: 'id'", 400)
    assert all(part in trimmed for part in ("1000", "1199", "194 frames", "disk full", "KeyError: 'id'"))
    assert "1100" not in trimmed


def test_any_text_comes_out_within_its_limit_and_stays_so():
    chance = random.Random(6)
    pieces = ["word ", "слово ", "\n", "😀", "\ud800", "<div>", "</p>", "  at x\n", '"', "[", "{", "<html>"]
    for _ in range(200):
        text = "".join(chance.choices(chance.sample(pieces, 3), k=chance.randrange(1, 1500)))
        text = chance.choice([text, json.dumps([text, {"a": [text[:9]] * 99}])])
        limit = chance.randrange(MIN_TOKENS, 600)
        trimmed = trim_result(text, limit)
        assert size(trimmed) <= limit * 4
        assert trim_result(trimmed, limit) == trimmed


def test_an_empty_value_is_kept_and_named():
    assert trim_result("[]\r\n", 100) == f"[]\n{EMPTY_RESULT}"


def test_json_from_a_file_with_a_byte_order_mark_stays_json():
    rows = json.dumps(list(range(5000)), indent=1).replace("\n", "\r\n")
    assert json.loads(trim_result("\ufeff" + rows, 200).split("\n")[0])[-1] == 4999
