from hypothesis import given
from hypothesis import strategies as st

from cache_guard.guard import Guard
from tests.cache_guard.prompts import anatomy, history, prompt, user

MESSAGES = [user("Go on."), *history(2), {"role": "model", "arguments": {"page": 1, "q": 0}}]


@given(st.lists(st.lists(st.sampled_from(MESSAGES), max_size=3), min_size=2, max_size=8))
def test_a_fingerprint_does_not_depend_on_what_was_read_before(endings):
    experienced = Guard(anatomy)
    for ending in endings:
        request = prompt([user("Go."), *history(5), *ending])
        assert experienced.read(request).fingerprint() == Guard(anatomy).read(request).fingerprint()
