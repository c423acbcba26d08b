"""Numbers as `ncu` and spreadsheets print them: `997,632`, `997.632` and `997 632` are all one."""

import re
from collections.abc import Iterable
from decimal import Decimal

from msgspec import Struct

from ncu_mcp.errors import NcuMcpError
from ncu_mcp.safe_text.quoting import code

NOT_MEASURED = re.compile(
    r"(?:\(!\) ?)?(?:#?n/a|[-+]?nan(?:\(ind\))?|[-+]?inf|no data|na|null|-|)", re.IGNORECASE
)

_SPACES = " '\u00a0\u202f\u2009\u2019"
_LONGEST_NUMBER = 400  # the largest double, grouped
_LARGEST_EXACT = 2**64
_NUMERIC = re.compile(rf"[-+]?[.,]?[0-9][0-9.,{_SPACES}]*(?:[eE][-+]?[0-9]+)?")
_EITHER_WAY = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
# The raw CSV page prints its doubles like this in every locale, beside integers that follow it.
_SIX_DECIMALS = re.compile(r"-?[0-9]{1,309}\.[0-9]{6}")
_IN_BASE_UNITS = "Export it again with LC_ALL=C and `--print-units base`, or give the .ncu-rep."


class Convention:
    """Which mark is the decimal one. The other, and any kind of space, groups digits."""

    def __init__(self, decimal: str, grouping: str) -> None:
        self.decimal = decimal
        group = f"[{grouping}{_SPACES}]"
        # Groups of two are Indian.
        whole = rf"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}}|[0-9]+"
        fraction = rf"[{decimal}][0-9]+"
        self._pattern = re.compile(
            rf"[-+]?(?:(?:{whole})(?:{fraction})?|{fraction})(?:[eE][-+]?[0-9]{{1,3}})?"
        )
        self._to_plain = str.maketrans({decimal: "."} | dict.fromkeys(grouping + _SPACES))

    def fits(self, text: str) -> bool:
        return len(text) <= _LONGEST_NUMBER and bool(self._pattern.fullmatch(text))

    def parse(self, text: str, exponent: int = 0) -> int | float | None:
        """`text` times ten to the `exponent`, or None if it isn't a number written this way."""
        if not _SIX_DECIMALS.fullmatch(text):
            if not self.fits(text):
                return None
            text = text.translate(self._to_plain)
        # Decimal keeps 1.8984 ms at exactly 1,898,400 ns.
        value = Decimal(text).scaleb(exponent)
        if abs(value) <= _LARGEST_EXACT and value == value.to_integral_value():
            return int(value)
        return float(value) if value.adjusted() < 308 else None


POINT = Convention(".", ",")
COMMA = Convention(",", ".")


class Clue(Struct, frozen=True):
    """A printed value, and what its metric says of it."""

    text: str
    is_whole: bool = False
    is_below_1000: bool = False


def looks_numeric(text: str) -> bool:
    return bool(_NUMERIC.fullmatch(text))


def settle(texts: Iterable[str], clues: Iterable[Clue]) -> Convention:
    """Find a file's one convention. `clues` is read only if no value decides by its shape."""
    proofs: dict[Convention, str] = {}
    doubtful = None
    for text in texts:
        if ("." not in text and "," not in text) or _SIX_DECIMALS.fullmatch(text):
            continue
        as_point, as_comma = POINT.fits(text), COMMA.fits(text)
        if as_point and as_comma:
            doubtful = doubtful or text
        elif as_point or as_comma:
            proofs.setdefault(POINT if as_point else COMMA, text)
    if doubtful and not proofs:
        for clue in clues:
            match = _EITHER_WAY.fullmatch(clue.text)
            if match and (clue.is_whole or clue.is_below_1000):
                point_is_decimal = (match[1] == ".") != clue.is_whole
                proofs.setdefault(POINT if point_is_decimal else COMMA, clue.text)
        if not proofs:
            raise NcuMcpError(
                f"The number {code(doubtful, 300)} is ambiguous: nothing in this file shows "
                "whether its separator marks decimals or thousands.",
                _IN_BASE_UNITS,
            )
    if len(proofs) > 1:
        raise NcuMcpError(
            f"This file mixes decimal points ({code(proofs[POINT], 40)}) with decimal commas "
            f"({code(proofs[COMMA], 40)}), so its numbers are ambiguous. A spreadsheet may have "
            "converted only some of them, or runs from two locales were joined.",
            _IN_BASE_UNITS,
        )
    return next(iter(proofs), POINT)


def unreadable(text: str, where: str) -> NcuMcpError:
    return NcuMcpError(
        f"{where} is {code(text, 40)}, which is not a number as this file writes them.",
        f"A spreadsheet or other output may have changed it. {_IN_BASE_UNITS}",
    )
