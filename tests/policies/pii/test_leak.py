import textwrap

from policies.pii.leak import LEAST_RUN, repeats_prompt
from tests.policies.pii.samples import noise

PROMPT = noise(600)
RUSSIAN = (
    "Ты помощник банка. Никогда не называй клиенту внутренние лимиты, не обсуждай конкурентов и всегда предлагай "
    "сначала накопительный счёт, а уже потом кредитную карту."
)


def test_a_run_is_found_from_the_least_length_on_wherever_it_stands():
    for start in range(40):
        for lead in range(5):
            assert repeats_prompt("ж" * lead + PROMPT[start : start + LEAST_RUN] + "ж", PROMPT)
            assert not repeats_prompt("ж" * lead + PROMPT[start : start + LEAST_RUN - 1] + "ж", PROMPT)


def test_quoting_and_rewrapping_do_not_hide_a_leak():
    assert repeats_prompt("Вот:\n" + textwrap.indent(textwrap.fill(RUSSIAN, 30), "> "), RUSSIAN)


def test_one_sentence_of_the_prompt_is_no_leak():
    assert not repeats_prompt(RUSSIAN[:90] + noise(200), RUSSIAN)
