"""Users' text as LaTeX that prints it unchanged and needs no package, and the width that it takes."""

# ruff: noqa: RUF001

import functools
import unicodedata

# Widths are in points, at 8 pt.
_LETTER_WIDTHS = {
    ".,:;[]()il!|' ": 2.5,
    "0123456789": 4.4,
    "fjrst": 3.5,
    "-mw%=+&#@<>": 7.2,
    "MW": 8.8,
    "ABCDEFGHKLNOPQRTUVXYZ": 6.6,
}
_USUAL_LETTER_WIDTH, _SYMBOL_WIDTH, _CODE_WIDTH = 4.5, 8.0, 34.0
_WIDTH_OF = {letter: width for letters, width in _LETTER_WIDTHS.items() for letter in letters}
_MOST_UNBROKEN = 50

CODE_COMMAND = r"\unicodeletter"
"""Prints a character that TeX's fonts lack as its code point. A document may define the command itself."""


def _commands(pairs: str, form: str) -> dict[str, str]:
    """Each word of `pairs` is a character, followed by the name of its command."""
    return {word[0]: form % word[1:] for word in pairs.split()}


# Greek letters that look like Latin ones have no command.
_GREEK = (
    "αalpha βbeta γgamma δdelta εvarepsilon ϵepsilon ζzeta ηeta θtheta ιiota κkappa λlambda μmu µmu νnu ξxi πpi ρrho "
    "σsigma ςvarsigma τtau υupsilon φvarphi ϕphi χchi ψpsi ωomega ΓGamma ΔDelta ΘTheta ΛLambda ΞXi ΠPi ΣSigma ΦPhi "
    "ΨPsi ΩOmega"
)
_SYMBOLS = (
    "≥geq ≤leq ≠neq ≈approx ≡equiv ±pm ×times ÷div ·cdot ∞infty →rightarrow ←leftarrow ↔leftrightarrow ↑uparrow "
    "↓downarrow ∈in ∩cap ∪cup ∂partial ∇nabla √surd ℓell †dagger …ldots"
)
_SPELLINGS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"[": "{[}", "]": "{]}", "*": "{*}", "`": "{`}", "\n": " ", "\t": " "},
    **{"°": r"$^\circ$", "²": "$^2$", "³": "$^3$", "−": "$-$"},
    **_commands("\\textbackslash ~textasciitilde ^textasciicircum <textless >textgreater |textbar", r"\%s{}"),
    **_commands("ßss æae ÆAE œoe ŒOE øo ØO łl ŁL ıi –textendash —textemdash ’textquoteright", r"\%s{}"),
    **_commands(f"{_GREEK} {_SYMBOLS}", r"$\%s$"),
}
_ACCENTS = _commands(
    "\u0300` \u0301' \u0302^ \u0303~ \u0304= \u0306u \u0307. \u0308\" \u030ar \u030bH \u030cv \u0323d \u0327c", r"\%s"
)


@functools.cache
def spelled(character: str) -> str:
    """The character in ASCII that pdfLaTeX prints without a package. No two characters share a spelling."""
    if character in _SPELLINGS:
        return _SPELLINGS[character]
    if " " <= character <= "~":
        return character
    parts = unicodedata.normalize("NFD", character)
    letter, mark = parts[0], parts[1:]
    if letter.isascii() and letter.isalpha() and mark in _ACCENTS:
        return f"{_ACCENTS[mark]}{{{letter}}}"
    return f"{CODE_COMMAND}{{{ord(character):04X}}}"


def escaped(text: str) -> str:
    """TeX would join two hyphens to a dash."""
    return "".join(map(spelled, unicodedata.normalize("NFC", text))).replace("--", "-{}-{}")


def breakable(text: str) -> str:
    """Escaped text with places to break, since TeX does not hyphenate a word with a dot or an underscore."""
    pieces, unbroken, text = [], 0.0, unicodedata.normalize("NFC", text)
    for before, letter in zip(f" {text}", text, strict=False):
        unbroken = 0 if letter == " " else unbroken + width_of(letter)
        if (is_joint := before in "._/=" and letter.isalpha()) or unbroken > _MOST_UNBROKEN:
            pieces.append(r"\allowbreak{}" if is_joint else r"\penalty500{}")
            unbroken = width_of(letter)
        pieces.append(spelled(letter))
    return "".join(pieces).replace("--", "-{}-{}")


def width_of(text: str) -> float:
    return sum(map(_letter_width, text))


def _letter_width(letter: str) -> float:
    if spelled(letter).startswith(CODE_COMMAND):
        return _CODE_WIDTH
    return _WIDTH_OF.get(letter, _USUAL_LETTER_WIDTH if letter.isascii() else _SYMBOL_WIDTH)
