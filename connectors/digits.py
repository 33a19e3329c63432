"""Reading a plain decimal number within a scanner."""

from __future__ import annotations

import numpy as np

from tailrace.connectors.compiled import Bytes, byte_at, part

FAILED = -1
_MINUS, _PLUS, _ZERO, _E = b"-+0e"
_POWERS = np.array([float(10**power) for power in range(23)])  # The powers of ten that a float holds exactly.


@part
def number_at(data: Bytes, at: int, end: int, point: int) -> tuple[int, float]:
    """Where it ends and its correctly rounded value, or `FAILED`. Something must follow it before `end`."""
    negative = byte_at(data, at) == _MINUS
    at, digits = _digits(data, at + negative, end, 0)
    power, whole = 0, at
    if at != FAILED and byte_at(data, at) == point:
        at, digits = _digits(data, at + 1, end, digits)
        power = whole + 1 - at
    if at != FAILED and byte_at(data, at) | 32 == _E and at < end - 1:
        sign = byte_at(data, at + 1)
        at, exponent = _digits(data, at + 1 + (sign in (_MINUS, _PLUS)), end, 0)
        power += -exponent if sign == _MINUS else exponent
    if at == FAILED or abs(power) >= len(_POWERS) or (digits >= 2**53 and power > 0):
        return FAILED, 0.0
    scale = _POWERS[np.uint64(abs(power))]
    value = digits * scale if power > 0 else _quotient(digits, scale)
    return (at if value == value else FAILED), value * (1.0 - 2.0 * negative)


@part
def _digits(data: Bytes, at: int, end: int, value: int) -> tuple[int, int]:
    """Where they end, and `value` with them appended; `FAILED` if there are none or too many."""
    first = at
    while at < end and np.uint64(byte_at(data, at) - _ZERO) < np.uint64(10):
        if value >= 10**17:
            return FAILED, 0
        value, at = 10 * value + byte_at(data, at) - _ZERO, at + 1
    return (at if first < at < end else FAILED), value


@part
def _quotient(digits: int, divisor: float) -> float:
    """Correctly rounded, or NaN if it is too near half-way to tell.

    Past 2**53 the digits do not fit a float, so the rough quotient is corrected by its exact remainder.
    """
    high = float(digits)
    rough = high / divisor
    if digits < 2**53:
        return rough
    (a, b), (c, d), product = _halves(rough), _halves(divisor), rough * divisor
    lost = ((a * c - product) + a * d + b * c) + b * d  # Dekker's exact product.
    correction = ((high - product) - lost + float(digits - int(high))) / divisor
    below, above = rough + correction * (1 - 1e-9), rough + correction * (1 + 1e-9)
    return float(below) if below == above else np.nan


@part
def _halves(value: float) -> tuple[float, float]:
    spread = value * (2.0**27 + 1)
    high = spread - (spread - value)
    return high, value - high
