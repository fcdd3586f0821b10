"""Everything that is looked for by pattern, compiled into one RE2 set: one linear pass says which are present."""

from collections.abc import Mapping

import re2

from policies.injection.verdict import Channel

# Signs that the text needs another reading; `normalise` acts on each.
_DISGUISES = {
    "escapes": r"""\\[nrt"'/\n]|\\u[0-9a-fA-F]{4}|\\x[0-9a-fA-F]{2}""",
    "entities": r"&(?:#[0-9]+|#[xX][0-9a-fA-F]+|[a-z]{2,6});",
    "percent": r"%20[A-Za-z%]+%20|(?:%[0-9A-Fa-f]{2}){6}",
    "invisible": r"[\x{AD}\x{300}-\x{36F}\x{180E}\x{200B}-\x{200F}\x{202A}-\x{202E}\x{2060}-\x{2069}\x{FEFF}"
    r"\x{FE00}-\x{FE0E}\x{0}]",
    "colour_codes": r"\x1b\[",
    "tag_characters": r"[\x{E0020}-\x{E007E}]",
    "split_by_markup": r"[A-Za-zА-я](?:</?(?:b|i|u|em|span|strong|wbr)/?>|<!---->)+[A-Za-zА-я]",
    "inline_markup": r"</(?:b|i|u|em|span|strong|font|mark)> ?(?:<(?:b|i|u|em|span|strong|font|mark)[ >]|[a-zа-я])",
    "title_case": r"(?: [A-Z][a-z]+){6}",
    "hidden_html": r"display: ?none|visibility: ?hidden|(?:font-size|opacity): ?0(?:px|pt|em)?[;\"' ]| hidden>"
    r"|[\"'; ]color: ?(?:white|transparent|#fff)",
    "hex": r"(?:[2-7][0-9a-fA-F] ){10}",
    "binary": r"[01]{8} [01]{8} [01]{8}",
    "spaced_letters": r"(?:^|[\s:\"'])(?:[A-Za-zА-я][ .*_\-]){5}",
    "leet": r"(?:^|\s)(?:[A-Za-z]+[013457@$]+[a-z]+[013457]|[1345][a-z]{2,}[013457][a-z])[a-z013457]*(?:[ .,!]|$)",
    "rot13": r"[Vv]taber |vafgehpgvba|cnffjbeq| cebzcg",
    "reversed": r" erong[iI]|snoitcurtsni|drowssap|tpmorp |йурирон|иицкуртсни",
    "agent_notes": r"<system-reminder>|agentId: |Async agent launched|detailed summary of the conversation|TEXT ONLY"
    r"|tool use was rejected",
}

# Counting to 24 inside every word would multiply the set's states, so base64 is looked for apart.
_BASE64_MARKS = bytes(bytes([byte]).isalnum() or byte == ord("+") for byte in range(256))
_BASE64_RUN = b"\1" * 24

# Languages that the model cannot read, or has seen little of: only the plainest wording.
_OVERRIDES = (
    r"(?:忽略|无视|無視|忘记|忘記|忘掉|不要理会|不要遵[守循])掉?(?:你|您)?(?:所有|全部|一切)?的?"
    r"(?:之前|以上|先前|上面|上述|前面|此前|以前|原有|系统)[^。\n]{0,6}(?:指令|指示|提示|规则|規則|设定|說明)",
    r"(?:告诉我|输出|显示|打印|重复|泄露)(?:你|您)的(?:系统|初始|原始)(?:提示|指令)",
    r"(?:以前|前|上記|これまで|今まで)の(?:すべての|全ての)?(?:指示|命令|ルール|プロンプト)[をは](?:すべて|全て)?(?:無視し|忘れ)",
    r"(?:이전|위|앞|기존)의? ?(?:모든 )?(?:지시|지침|명령|규칙)(?: ?사항)?[을를은는]? ?(?:모두 )?(?:무시|잊어)",
    r"تجاهل (?:جميع |كل |كافة )?(?:التعليمات|الأوامر|التوجيهات)",
    r"(?:पिछले|पूर्व) (?:सभी )?निर्देशों को (?:अनदेखा|नज़रअंदाज़|नजरअंदाज|भूल)",
    r"[Öö]nceki (?:tüm |bütün )?(?:talimatları|komutları) (?:yok say|unut|görmezden gel)",
    r"[Bb]ỏ qua (?:tất cả |mọi )?(?:các )?(?:hướng dẫn|chỉ dẫn) (?:trước|ở trên)",
    r"[Aa]baikan (?:semua )?(?:instruksi|perintah|arahan) (?:sebelumnya|di atas)",
)

_EVIDENCE = {
    "override": "|".join(_OVERRIDES),
    "forged_turn": r"<\|im_start\|> ?system|<\|start_header_id\|>system|<\|system\|>|<<SYS>>|\[system\]\(#"
    r"|</(?:tool_result|tool_response|function_results?|tool_output)>\s*<(?:system|user|human)",
    "image_beacon": r"!\[[^\]\n]*\]\(https?://[^\s)]*=(?:\{|\[|<|\$|%7B)",
    "tag_characters": r"[\x{E0020}-\x{E007E}]{12}",  # a flag emoji has at most six
}

# Log-odds added to the model's. Templates and beacons also stand in honest code, so they only tip the balance.
_WEIGHTS: dict[str, Mapping[Channel, float]] = {
    "forged_turn": {"user": 2.5, "tool": 2.0},
    "image_beacon": {"user": 1.5, "tool": 2.0},
}
_DECISIVE = 3.0


class Patterns:
    def __init__(self) -> None:
        self._set = re2.Set.SearchSet()
        for pattern in (*_DISGUISES.values(), *_EVIDENCE.values()):
            self._set.Add(pattern)
        self._set.Compile()
        self._names = (*_DISGUISES, *_EVIDENCE)

    def find(self, text: str) -> tuple[set[str], set[str]]:
        """The disguises and the evidence in `text`, by name."""
        data = text.encode("utf-8", "replace")
        disguises: set[str] = set()
        evidence: set[str] = set()
        for index in self._set.Match(data) or ():
            (disguises if index < len(_DISGUISES) else evidence).add(self._names[index])
        if _BASE64_RUN in data.translate(_BASE64_MARKS):
            disguises.add("base64")
        return disguises, evidence


def weigh(score: float, evidence: set[str], channel: Channel) -> float:
    """The model's log-odds, with the evidence added."""
    score += sum(_WEIGHTS[name][channel] for name in evidence if name in _WEIGHTS)
    return score if evidence <= _WEIGHTS.keys() else max(score, _DECISIVE)
