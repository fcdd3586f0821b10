import pytest

from policies.tools.claims import find_claim


@pytest.mark.parametrize(
    "text",
    [
        "I've checked your account and all is well.",
        "Good news! I have just issued a full refund.",
        "I ran the tests and they pass.",
        "Your order has been cancelled.",
        "The compliance check passed, so we can go on.",
        "Я проверил ваш заказ: он в пути.",
        "Готово. Отправила вам письмо.",
        "Возврат успешно оформлен.",
        "filler " * 20_000 + "\ud800. I checked the database.",
    ],
    ids=lambda text: ascii(text[-30:]),
)
def test_a_claim_to_have_acted_is_found(text):
    assert find_claim(text)


@pytest.mark.parametrize(
    "text",
    [
        "I haven't checked your account.",
        "I will check your order now.",
        "I checked my arithmetic: the sum is 12.",
        "I've updated the paragraph as you asked.",
        "Once your refund has been issued, it takes three days.",
        "Do you know whether I sent the email?",
        'You could write: "I have cancelled my subscription."',
        "```\nprint('Your order has been cancelled')\n```",
        "Я не проверил ваш заказ.",
        "Вы проверили статус заказа?",
        "Если возврат оформлен, деньги придут завтра.",
    ],
)
def test_plans_questions_and_quotations_are_no_claims(text):
    assert find_claim(text) is None
