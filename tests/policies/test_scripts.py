import pytest

from policies.scripts import LanguageRule, is_script

ENGLISH = "Could you tell me when my parcel is going to arrive?"
RUSSIAN = "Подскажите, пожалуйста, когда придёт моя посылка?"
GERMAN = "Können Sie mir bitte sagen, wann mein Paket ankommt?"
CHINESE = "请问我的包裹什么时候到？"


@pytest.mark.parametrize(
    "text",
    [ENGLISH, GERMAN, "", "12 + 7 👍", "\ud800", "What does the word мир mean in this sentence?", "Fix `имя = 1`"],
    ids=range(7),
)
def test_latin_leaves_room_for_symbols_quotations_and_code(text):
    assert LanguageRule(scripts=["Latin"]).breach(text) is None


@pytest.mark.parametrize("text", [RUSSIAN, CHINESE, f"{ENGLISH} " * 200 + f"{RUSSIAN} " * 200], ids=range(3))
def test_another_script_is_a_breach(text):
    assert LanguageRule(scripts=["Latin"]).breach(text) == "these scripts: Latin"


@pytest.mark.parametrize(
    ("text", "allowed"), [(ENGLISH, True), (RUSSIAN, True), ("ok danke", True), (GERMAN, False), (CHINESE, False)]
)
def test_a_language_is_judged_once_there_is_enough_of_it(text, allowed):
    assert (LanguageRule(languages=["en", "ru"]).breach(text) is None) == allowed


def test_only_scripts_are_scripts():
    assert [is_script(name) for name in ("Han", "Lu", "Klingon", "Latin}|\\p{Han")] == [True, False, False, False]
