"""How hard a prompt looks, from 0 to 1, judged by its wording and shape in English or Russian."""

import math
import re
from collections import Counter

HEAD, TAIL = 700, 500
"""Characters read from each end. An instruction stands before or after the material that it is about."""

# A word counts if it starts with one of these; `$` marks a whole word.
_CUES: dict[str, str] = {
    "reasoning": """
        prove proof deriv theorem lemma rigor justif analy evaluat critiq assess compar tradeoff trade$ reconcil
        diagnos investigat debug troubleshoot optimi refactor redesign design architect implement migrat
        strateg plan$ propos estimat forecast model$ solve deduc infer$ counterexampl formal audit why$ argu
        devise weigh$ generalis generaliz specify synthes upgrad essay
        докаж доказ вывед теорем лемм строг обосн анализ проанализ оцени критич сравн компромисс диагност расслед
        отлад оптимиз рефактор отрефактор спроект проектир архитектур реализ разработ миграц мигрир стратеги
        план$ спланир предлож$ предложи прогноз реши$ решите контрпример формальн аудит почему разбер аргумент
        покажи обобщ взвесь исследуй вычисли построй определи
    """,
    "depth": """
        algorithm concurren deadlock race$ distribut consisten asymptot complexit invariant latenc throughput
        probabilit integral eigen matri converg equation polynomial varianc bayes regress stochast recurs
        compil pars protocol transaction shard replica cache thread memory leak schema vulnerab cryptogra
        liabilit jurisdict regulat valuation causal confound hypothes equilibri quantum interpreter financ
        engine$ production kernel integer theor methodolog conflict sync tax$ taxed$
        алгоритм конкурент взаимоблок гонк распредел согласован асимптот сложност инвариант задержк пропускн
        вероятност интеграл собственн матриц сходим сходит уравнен многочлен дисперс байес регресс рекурс
        компил парсер протокол транзакц шард реплик кэш кеш поток памят утечк схем уязвим криптогра
        ответственност юрисдикц регулир причин гипотез равновес квантов матожидан интерпретатор финансов
        движок продакшен ядр теори методолог конфликт синхрониз налог
    """,
    "care": """
        step edge$ constraint must$ without$ ensur guarantee account$ consider assum given$ unless$ while$ both$
        detail thorough risk failure alternativ tests$ minimi maximi
        пошагов шаг крайн гранич ограничен долж без$ гарантир учит учти учёт учет предполож услови
        подробн тщательн риск отказ альтернатив тест минимиз максимиз
    """,
    "routine": """
        translat summari rephras reword rewrit paraphras spell typo proofread capitali lowercas uppercas
        classif categori label$ sentiment extract convert format$ sort$ list$ define$ definit synonym antonym
        greet hello$ hi$ hey$ thank joke capital$ abbreviat plural$ yes$ short brief quick polite emoji title$ name$
        gist$ tldr friendl renam remind alphabet haiku
        перевед перевод резюм перескаж перефраз перепиш опечат орфограф заглавн классифиц категори тональност
        извлек конверт отсортир перечисл назов синоним антоним поздрав привет спасибо шутк анекдот столиц
        аббревиат расшифр кратк коротк вежлив заголов сократи
        словах выпиш алфавит напомни посоветуй
    """,
}
_WEIGHTS = {"reasoning": (1.3, 3), "depth": (0.7, 3), "care": (0.45, 3), "routine": (-1.0, 2)}
"""What one cue adds to the log-odds, and how many of its kind count."""

_WORD = re.compile(r"[^\W\d_]+")
_LOOK_UP = re.compile(r"\W*(?:who|when|where|which|what|how do|can i|кто|когда|где|что такое|как(?:ая|ой)?|можно)\b")
_QUOTED = re.compile(r'"[^"]*"|«[^«»]*»|“[^“”]*”')
_NOTATION = re.compile(r"traceback|[∑∫√≤≥∀∃^]|\\(?:frac|sum|int)|\bo\(|\w\(\w*\) ?[=:{]")
_CLAUSE = re.compile(r"[.?;] |, | (?:and|but|then|so that|и|но|чтобы) ")
_STEMS = {stem: kind for kind, stems in _CUES.items() for stem in stems.split()}
_LONGEST = max(map(len, _STEMS))


def estimate(prompt: str) -> float:
    text = (prompt if len(prompt) <= HEAD + TAIL else f"{prompt[:HEAD]} {prompt[-TAIL:]}").lower()
    text = _instruction(text)
    words = _WORD.findall(text)
    found = _cues(words)
    odds = sum(weight * min(found[kind], most) for kind, (weight, most) in _WEIGHTS.items()) - 0.9
    # Length says less and less: past a paragraph it is mostly pasted material.
    odds += 1.1 * math.log2(min(max(len(words), 6), 40) / 14)
    odds += 0.35 * min(len(_CLAUSE.findall(text)), 3) + 1.0 * bool(_NOTATION.search(text))
    odds -= 1.0 * bool(len(words) < 16 and _LOOK_UP.match(text))
    return round(1 / (1 + math.exp(-odds / 1.5)), 3)


def _instruction(text: str) -> str:
    """The prompt without what it quotes, or hands over after a colon for routine work."""
    text = _QUOTED.sub(" ", text)
    lead, colon, _ = text[:200].partition(":")
    if colon and (found := _cues(_WORD.findall(lead)))["routine"] and not found["reasoning"]:
        return lead
    return text


def _cues(words: list[str]) -> Counter[str]:
    return Counter(_STEMS[stem] for stem in set(map(_stem, set(words))) if stem)


def _stem(word: str) -> str | None:
    if word + "$" in _STEMS:
        return word + "$"
    for length in range(3, min(len(word), _LONGEST) + 1):
        if word[:length] in _STEMS:
            return word[:length]
    return None
