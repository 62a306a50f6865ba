"""Spelling any Unicode character in ASCII that pdfLaTeX prints without a package. No two share a spelling."""

# ruff: noqa: RUF001

import functools
import unicodedata

CODE_COMMAND = r"\unicodeletter"
"""Prints a character that TeX's fonts lack as its code point. A document may define the command itself."""
CODE_DEFINITION = rf"\providecommand{{{CODE_COMMAND}}}[1]{{$\langle$#1$\rangle$}}%"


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
    if character in _SPELLINGS:
        return _SPELLINGS[character]
    if " " <= character <= "~":
        return character
    parts = unicodedata.normalize("NFD", character)
    letter, mark = parts[0], parts[1:]
    if letter.isascii() and letter.isalpha() and mark in _ACCENTS:
        return f"{_ACCENTS[mark]}{{{letter}}}"
    return f"{CODE_COMMAND}{{{ord(character):04X}}}"
