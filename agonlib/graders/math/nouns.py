"""Tell whether two words are one noun in two inflections."""

import re
import unicodedata
from itertools import permutations, product

# The endings that a noun may swap, with "-" for none. A shared beginning is not enough: loaves are no loans.
ENDINGS = (
    "- s es, f fe ves, y ies, us i, um on a, is es, ex ix ices, z ces, al ail aux, - x, ao oes aes, l is, m ns, "
    "a e i o, co ca chi che, - e en n, - a e ar or, - lar ler, - a i o y ow, ek ka ki ko kow, "
    "- а е и о у ы ь ю я ов ев еи ами ах, ек ок ка ки ко ку ков"
)
SWAPS = {
    (one.strip("-"), other.strip("-")) for group in ENDINGS.split(", ") for one, other in permutations(group.split(), 2)
}
IRREGULAR = {
    "men": "man", "children": "child", "people": "person", "feet": "foot", "teeth": "tooth", "geese": "goose",
    "mice": "mouse", "lice": "louse", "oxen": "ox", "dice": "die", "quizzes": "quiz",
}  # fmt: skip
# A hundred, a thousand or a dozen, which would change the value. "mil" is no inflection of "mile".
NUMERAL = re.compile(r"(?i)mil|mio\b|[bt]r?il+i|cent|cien|cem\b|hund[er]|tau?s|do[zc]en|douz|dutz|тыс|мил|сот")


def same_noun(word: str, other: str) -> bool:
    if NUMERAL.match(word):
        return False
    # In a German noun, which has a capital, "er" is a plural. Elsewhere it compares: "6 fewer".
    swaps = SWAPS | {("er", ""), ("", "er")} if word.istitle() and other.istitle() else SWAPS
    for ours, theirs in product(_forms(word), _forms(other)):
        shortest = min(len(ours), len(theirs))
        stems = (size for size in range(2, shortest + 1) if ours[:size] == theirs[:size])
        if ours == theirs or (shortest >= 3 and any((ours[size:], theirs[size:]) in swaps for size in stems)):
            return True
    return False


def _forms(word: str) -> set[str]:
    """The word and any irregular singular, without the accents that a plural may add: Apfel, Äpfel."""
    bare = "".join(c for c in unicodedata.normalize("NFD", word.casefold()) if not unicodedata.combining(c))
    return {bare} | {bare.removesuffix(many) + one for many, one in IRREGULAR.items() if bare.endswith(many)}
