"""What a column's name says about its values: that they identify something, or are codes."""

import re
from typing import Literal, TypeAlias

NameHint: TypeAlias = Literal["individual", "id", "code", "counter"]
"""
- "individual": a person or an account, as in ``patient`` or ``cust_no``.
- "id": any other identifier, as in ``LoanID``.
- "code": a place or a class, as in ``zip`` or ``store_id``.
- "counter": a row number or else a measurement, as in ``index``.
"""

_WORD = re.compile(
    r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|#$|编号|序号|邮编|代码|编码|客户|用户|患者|账号"
    r"|(?:合同|借据|订单|手机|电话|身份证|卡)(?=号|编号)|号码?$"
)

_ID = "id|uuid|guid|rowid|rownames?|identifier|编号|序号"
_NUMBER = f"{_ID}|no|nr|nbr|num|number|code|key|ref|nummer|#|号码?"
_INDIVIDUAL = (
    "customer|cust|client|patient|user|subject|subj|account|acct|member|person|participant"
    "|respondent|borrower|applicant|employee|student|household|kunden|konto|客户|用户|患者|账号"
)
_CONTACT = "phone|telephone|tel|fax|ssn|iban|passport|telefon|手机|电话|身份证"
_DOCUMENT = (
    "loan|order|invoice|transaction|policy|contract|application|case|claim|ticket|card|mobile"
    "|serial|session|device|reference|tracking|agreement|vertrags|antrags|合同|借据|订单|卡"
)
_CLASS = (
    "store|shop|branch|merchant|product|item|brand|category|class|type|status|department|dept"
    "|region|country|state|county|city|district|area|zone|location|channel"
)
_CODE = "zip|zipcode|postcode|postal|postalcode|pincode|plz|cep|fips|sku|mcc|naics|邮编"

# Each is searched for in the name's lower-case words, joined by spaces. The first match decides.
_HINTS: tuple[tuple[NameHint | None, str], ...] = (
    (None, r"\b(of|per|has|is|count|days|years|age|amount|total)\b|^(n|num|number) \w"),
    ("individual", rf"\b({_INDIVIDUAL}) ?({_NUMBER})$|^(id )?({_INDIVIDUAL})$|^({_ID})$"),
    ("individual", rf"\b({_CONTACT}) ?({_NUMBER})?$"),
    ("individual", rf"^(({_INDIVIDUAL}|full) ?)?name$|^(\w+ )?(e ?mail( address)?|login)$"),
    ("code", rf"\b({_CLASS}) ?(id|code)$|^id ({_CLASS})$|\b({_CODE})$"),
    ("code", r"\b(store|shop|branch|product) ?(no|nr|nbr|number)$"),
    ("id", rf"\b({_ID})\b|\b({_DOCUMENT}) ?({_NUMBER})$"),
    ("code", r"\b(code|代码|编码)$"),
    ("counter", r"\b(index|idx|key|no|num|number|record|row|serial|unnamed)\b"),
)
_DATE = r"(?<!\bto )\b((birth)?date(time)?|timestamp|dt|dob|\w*datum)$|^(date|datum|fecha)\b"
_TEXT = r"\b(text|message|msg|sms|comment|body|content|review|tweet|description|title|query)s?$"
_UNNAMED_FIRST_COLUMN = "column 1"


def name_hint(name: str) -> NameHint | None:
    """Return what a name suggests, or None if it may well name a measurement.

    >>> [name_hint(name) for name in ["cust_no", "LoanID", "zip", "number_of_accounts"]]
    ['individual', 'id', 'code', None]
    >>> {name_hint(name) for name in ["Loan #", "AGREEMENTID", "Vertragsnr.", "合同号"]}
    {'id'}
    >>> {name_hint(name) for name in ["Kundennummer", "手机号码"]}, name_hint("# accounts")
    ({'individual'}, None)
    """
    if name == _UNNAMED_FIRST_COLUMN:
        return "counter"
    words = _words(name)
    return next((hint for hint, pattern in _HINTS if re.search(pattern, words)), None)


def has_id_word(name: str) -> bool:
    """Return whether one of a name's words is "id" or the like."""
    return re.search(rf"\b({_ID})\b", _words(name)) is not None


def names_a_date(name: str) -> bool:
    """Return whether a name is that of a date.

    >>> [names_a_date(name) for name in ["OpenDate", "date_of_birth", "paid_to_date", "update"]]
    [True, True, False, False]
    """
    return name.endswith("日期") or re.search(_DATE, _words(name)) is not None


def names_a_text(name: str) -> bool:
    """Return whether a name is that of a text.

    >>> [names_a_text(name) for name in ["text", "UserComment", "message_id", "context"]]
    [True, True, False, False]
    """
    return re.search(_TEXT, _words(name)) is not None


def _words(name: str) -> str:
    return " ".join(_WORD.findall(name)).lower()
