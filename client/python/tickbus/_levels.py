"""Exact numbers and price levels in the market encoding, which docs/market.md specifies."""

import struct
from collections.abc import Iterable, Sequence
from decimal import Decimal
from enum import Enum
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from ._errors import InvalidError

VERSION = 1
NARROW, WIDE, TRADE = 1, 2, 3  # forms

_HEADER = struct.Struct("<BBbbI")
_LEVELS = {NARROW: struct.Struct("<qq"), WIDE: struct.Struct("<qqIbbxx")}
_UNKNOWN = -(2**63)
_MAX_COEFFICIENT = 2**63 - 1

Parts = tuple[int, int]  # a coefficient and an exponent


class Level(NamedTuple):
    """All that rests at one price on one side of a book."""

    price: Decimal
    size: Decimal | None  # None is unknown. In a delta, 0 removes the level
    orders: int = 0  # 0 where the source does not say


class Phase(Enum):
    """The state of trading in a symbol."""

    PREOPEN = 1
    AUCTION = 2
    OPEN = 3
    HALTED = 4
    CLOSED = 5


Sides = tuple[list[Level], list[Level], Phase | None]  # bids and asks, each best first
price_of = attrgetter("price")
_PHASES = (None, *Phase)


def number(coefficient: int, exponent: int) -> Decimal | None:
    # Unlike arithmetic, making a Decimal from text never rounds to the context's precision.
    return None if coefficient == _UNKNOWN else Decimal(f"{coefficient}E{exponent}")


def exact(value: object) -> Decimal:
    if isinstance(value, Decimal) and value.is_finite():
        return value
    if isinstance(value, int) and not isinstance(value, bool):
        return Decimal(value)
    raise InvalidError(
        f"a price or size must be a finite Decimal or an int, not the {type(value).__name__} {value!r:.40}"
    )


def parts(value: Decimal | None) -> Parts:
    if value is None:
        return _UNKNOWN, 0
    sign, digits, power = exact(value).as_tuple()
    written = "".join(map(str, digits))
    if not (significant := written.rstrip("0")):
        return 0, max(-128, min(int(power), 127))
    highest = int(power) + len(written) - len(significant)
    # The exponent that it was written with, or else the nearest that fits.
    nearest = max(min(int(power), 127), -128, highest + len(significant) - 19)
    for exponent in range(nearest, min(highest, 127) + 1):
        if (coefficient := int(significant) * 10 ** (highest - exponent)) <= _MAX_COEFFICIENT:
            return -coefficient if sign else coefficient, exponent
    raise InvalidError(f"{value!s:.60} is not an int64 times a power of ten from -128 to 127, and is never rounded")


def ordered(levels: Iterable[Level], bids: bool, in_image: bool) -> list[Level]:
    """Checks an application's levels, and puts them best first."""
    side = [Level(exact(price), None if size is None else exact(size), *rest) for price, size, *rest in levels]
    side.sort(key=price_of, reverse=bids)
    _check(side, bids, in_image)
    return side


def _check(side: Sequence[Level], bids: bool, in_image: bool) -> None:
    name = "bids" if bids else "asks"
    for price, size, orders in side:
        if size is not None and size < 0:
            raise InvalidError(f"{name}: the level at {price} has the negative size {size}")
        if in_image and size == 0:
            raise InvalidError(f"{name}: the level at {price} has size 0, which only a delta may have")
        if not isinstance(orders, int) or not 0 <= orders < 2**32:
            raise InvalidError(f"{name}: the level at {price} has {orders!r} orders, which is not 0 to 2**32-1")
    for better, worse in pairwise(side):
        if better.price <= worse.price if bids else better.price >= worse.price:
            raise InvalidError(f"{name}: the price {worse.price} is repeated or out of order")


def check_header(data: bytes) -> None:
    if data and data[0] != VERSION:
        raise InvalidError(
            f"the body is version {data[0]} of the market encoding, not {VERSION}, or is not market data"
        )
    if len(data) < _HEADER.size:
        raise InvalidError(f"a market body of {len(data)} bytes is shorter than its header")


def decode(data: bytes, in_image: bool) -> Sides:
    check_header(data)
    _, form_and_phase, price_exponent, size_exponent, bids = _HEADER.unpack_from(data)
    phase, form = divmod(form_and_phase, 16)
    if form not in _LEVELS or phase >= len(_PHASES):
        raise InvalidError(f"the body is not the levels of a book: its form is {form}, and its phase {phase}")
    count, rest = divmod(len(data) - _HEADER.size, _LEVELS[form].size)
    if rest or bids > count:
        raise InvalidError(f"a market body of {len(data)} bytes does not hold {bids} bids and a whole number of asks")
    levels, orders = [], 0
    for row in _LEVELS[form].iter_unpack(data[_HEADER.size :]):
        if form == WIDE:
            orders, price_exponent, size_exponent = row[2:]
        if (price := number(row[0], price_exponent)) is None:
            raise InvalidError("a level has no price")
        levels.append(Level(price, number(row[1], size_exponent), orders))
    _check(levels[:bids], True, in_image)
    _check(levels[bids:], False, in_image)
    return levels[:bids], levels[bids:], _PHASES[phase]


def encode(bids: Sequence[Level], asks: Sequence[Level], phase: Phase | None) -> bytes:
    if phase not in _PHASES:
        raise InvalidError(f"{phase!r} is not a Phase")
    levels, high = [*bids, *asks], _PHASES.index(phase) << 4
    prices, sizes = [parts(level.price) for level in levels], [parts(level.size) for level in levels]
    if not any(level.orders for level in levels) and (price := _share(prices)) and (size := _share(sizes)):
        header = _HEADER.pack(VERSION, high | NARROW, price[0], size[0], len(bids))
        return header + b"".join(map(_LEVELS[NARROW].pack, price[1], size[1]))
    return _HEADER.pack(VERSION, high | WIDE, 0, 0, len(bids)) + b"".join(
        _LEVELS[WIDE].pack(p[0], s[0], level.orders, p[1], s[1])
        for level, p, s in zip(levels, prices, sizes, strict=True)
    )


def _share(numbers: list[Parts]) -> tuple[int, list[int]] | None:
    """Returns one exponent for all, and their coefficients at it, unless they are too far apart."""
    shared = min((exponent for coefficient, exponent in numbers if coefficient not in (0, _UNKNOWN)), default=0)
    coefficients = []
    for coefficient, exponent in numbers:
        if coefficient not in (0, _UNKNOWN):
            coefficient *= 10 ** (exponent - shared)
            if abs(coefficient) > _MAX_COEFFICIENT:
                return None
        coefficients.append(coefficient)
    return shared, coefficients
