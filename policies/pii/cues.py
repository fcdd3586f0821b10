"""What the words before a number say that it is."""

import re
from enum import Enum, auto

from policies.pii.spans import LETTERS

_REACH = 64
_TABLE_REACH = 128


class Cue(Enum):
    PHONE = auto()
    CONTACT = auto()  # "call", "reach": weaker than naming a phone
    CARD = auto()
    BANK = auto()
    SSN = auto()
    GOV_ID = auto()
    INN = auto()
    SNILS = auto()
    VERSION = auto()
    OTHER = auto()  # named as something that is not personal, such as an order


_WORDS = {
    Cue.PHONE: """phone phones telephone tel tél téléphone telefon telefono teléfono telefone telefoon telefonnummer
        telefoonnummer rufnummer ph mobile mob mobil móvil movil cell cellphone cellular celular cellulare handy fax
        landline hotline helpline whatsapp viber sms msisdn voicemail тел телефон телефона телефону телефоном
        телефоны моб мобильный сотовый факс""",
    Cue.CONTACT: """call calls called calling dial ring reach reached reachable contact contacted contacting
        contacts reaching text texted messages message answering office desk appelez appeler joindre anrufen erreichen
        erreichbar llame llamar chiamare contatto contacto kontakt звоните позвоните позвони звонить
        перезвоните связи связаться caller llámame llámanos appelle""",
    Cue.CARD: """card cards creditcard cc ccn visa mastercard amex maestro discover jcb diners unionpay debit pan carte
        karte kreditkarte kreditkartennummer kartennummer tarjeta carta cartão kreditkort карта карты карту карте
        картой""",
    Cue.BANK: "iban account acct bank konto kontonummer compte cuenta conto rekening routing счёт счет счёта счета",
    Cue.SSN: "ssn ssns ss socialnumber sozialversicherungsnummer sociale bsn",
    Cue.GOV_ID: """passport passeport reisepass pasaporte passaporto itin tin ein taxpayer паспорт паспорта паспорте
        паспортом паспортные серия aadhaar aadhar cpf pesel personnummer personalausweis steuernummer dni nif cédula
        иин""",
    Cue.INN: "inn инн",
    Cue.SNILS: "snils снилс",
    Cue.VERSION: "version versions ver v build release firmware section clause oid версия версии пункт раздел",
    Cue.OTHER: """order orders invoice tracking ticket id ids uuid ref reference serial sku isbn issn ean upc gtin imei
        timestamp time ts epoch date created updated transaction txn shipment parcel receipt confirmation booking
        case policy claim part item model batch lot po amount total balance price sum count size length seed hash
        commit zip postal code port pid patent doi заказ заказа заказу артикул накладная трек сумма договор договора
        огрн кпп бик гост""",
}
_CUES = {word: cue for cue, words in _WORDS.items() for word in words.split()}
_PAIRS = {
    ("social", "security"): Cue.SSN,
    ("social", "number"): Cue.SSN,
    ("social", "insurance"): Cue.SSN,
    ("seguridad", "social"): Cue.SSN,
    ("my", "social"): Cue.SSN,
    ("tax", "id"): Cue.GOV_ID,
    ("tax", "number"): Cue.GOV_ID,
    ("tax", "identification"): Cue.GOV_ID,
    ("national", "id"): Cue.GOV_ID,
    ("national", "identification"): Cue.GOV_ID,
    ("national", "identity"): Cue.GOV_ID,
    ("identity", "document"): Cue.GOV_ID,
    ("identity", "card"): Cue.GOV_ID,
    ("id", "card"): Cue.GOV_ID,
    ("contact", "number"): Cue.PHONE,
    **{(owner, "number"): Cue.CONTACT for owner in ("my", "his", "her", "our", "their", "new")},
    ("my", "registered"): Cue.CONTACT,
    ("мой", "номер"): Cue.CONTACT,
    ("инн", "кпп"): Cue.INN,
    ("area", "code"): Cue.PHONE,
    ("country", "code"): Cue.PHONE,
    ("card", "account"): Cue.CARD,
}
_PAIR_ENDS = {second for _, second in _PAIRS}
_WORD = re.compile(rf"[A-Z]?[a-z]+(?![^\W\dA-Z_])|[A-Z]+(?![^\W\dA-Z_])|[{LETTERS}]+")  # splits camelCase
_DIGIT = re.compile("[0-9]")


def column_cue(text: str, at: int, delimiter: str) -> Cue | None:
    """In a table's first rows the nearest word heads the last column, so this reads the value's own heading."""
    *above, row = text[max(0, at - _TABLE_REACH) : at].replace("\x85", "\n").split("\n")
    column = row.count(delimiter)
    for line in above[at > _TABLE_REACH :]:  # a line that is cut has lost columns
        if line.count(delimiter) >= column and not _DIGIT.search(line):
            heading = line.split(delimiter)[column]
            if len(heading) <= 32 and (cue := cue_before(heading, len(heading))):
                return cue
    return None


def cue_before(text: str, at: int) -> Cue | None:
    """The nearest telling word among the last eight."""
    words = " ".join(_WORD.findall(text[max(0, at - _REACH) : at])[-8:]).lower().split()
    while words:
        word = words.pop()
        if word in _PAIR_ENDS and words and (cue := _PAIRS.get((words[-1], word))):
            return cue
        if cue := _CUES.get(word):
            return cue
    return None
