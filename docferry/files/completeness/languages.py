"""Just enough about languages to compare texts' lengths, and to see that a text isn't in the one that was asked for."""

import re
from collections import Counter

NO_LETTERS = re.compile(r"[\W\d_]++")
_WORD = re.compile(r"[^\W\d_]++")
_DENSE = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]++")
_SAMPLES, _SAMPLE_LENGTH = 50, 2000
_FEWEST_SIGNS = 30
# Quotations, titles and code stay as they are, so a translation may well have more of another language than of its own.
_LEAST_SHARE = 0.05

# Each language's name, and its script or its commonest words.
_SCRIPTS = {
    "ar": ("Arabic", "\u0620-\u064a\ufe70-\ufefc"),
    "hi": ("Hindi", "\u0904-\u0939"),
    "ja": ("Japanese", "\u3041-\u30ff"),
    "ko": ("Korean", "\uac00-\ud7af"),
    "ru": ("Russian", "\u0410-\u044f"),
    "th": ("Thai", "\u0e01-\u0e2e"),
    "zh-CN": ("Chinese", "\u3400-\u9fff"),
}
_WORDS = {
    "da": ("Danish", "og af til ikke det som med på"),
    "de": ("German", "und das nicht ist mit auf der von"),
    "en": ("English", "the and that with this which of from"),
    "es": ("Spanish", "el los las del por una que con"),
    "fi": ("Finnish", "ja että ei oli joka myös ovat kuin"),
    "fr": ("French", "les des est dans pour une et du"),
    "id": ("Indonesian", "yang dan dengan untuk tidak dari ini itu"),
    "it": ("Italian", "il che di della per sono una gli"),
    "nl": ("Dutch", "het een van niet zijn voor dat op"),
    "no": ("Norwegian", "og av til ikke det som med på"),
    "pl": ("Polish", "się nie jest że na jak oraz przez"),
    "pt": ("Portuguese", "não uma os com que para em da"),
    "sv": ("Swedish", "och att av inte det som med på"),
    "tr": ("Turkish", "ve bir bu için ile olarak daha çok"),
    "vi": ("Vietnamese", "và của là các trong không một được"),
}
# A text has about one of its commonest words for so many letters.
_LETTERS_A_SIGN = 30


def length_of(text: str) -> float:
    """In letters. A Chinese, Japanese or Korean character says about as much as three."""
    letters = NO_LETTERS.sub("", text)
    return 3 * len(letters) - 2 * len(_DENSE.sub("", letters))


def instead_of(language: str, text: str) -> str | None:
    """The name of the text's language, if it is clearly another and has next to nothing of that one."""
    step = max(len(text) // _SAMPLES, _SAMPLE_LENGTH)
    sample = " ".join(text[start : start + _SAMPLE_LENGTH] for start in range(0, len(text), step)).lower()
    words = Counter(_WORD.findall(sample))
    signs: dict[str, float] = {code: sum(words[word] for word in own.split()) for code, (_, own) in _WORDS.items()}
    for code, (_, script) in _SCRIPTS.items():
        signs[code] = length_of("".join(re.findall(f"[{script}]++", sample))) / _LETTERS_A_SIGN
    best = max(signs, key=signs.__getitem__)
    is_other = signs[best] >= _FEWEST_SIGNS and signs.get(language, signs[best]) < _LEAST_SHARE * signs[best]
    return (_WORDS | _SCRIPTS)[best][0] if is_other else None
