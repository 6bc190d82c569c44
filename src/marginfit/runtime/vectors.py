"""Arithmetic on whole arrays, shared among threads where they are long enough to pay for it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from marginfit.runtime.arrays import Array, Floats
from marginfit.runtime.jit import view_helper
from marginfit.runtime.threads import by_rows, cores, count_parts, in_parts, stripe_of

_LONG, _WORK_PER_ENTRY = 8000, 2
# Threads' own sums lie this many entries apart, since a core also fetches the rest of a page.
_GAP = 1024
# Together they hold at most so many entries, or so many copies of a larger result.
_MOST_PARTIAL_ENTRIES, _COPIES_OF_LARGE_SUM = 2**24, 4
# A thread has more than one such sum only if each takes so much work for each of its entries.
_WORK_PER_PARTIAL_ENTRY = 64
_TILE, _SAMPLE, _DOUBLE = 32, 256, np.dtype(np.float64)


def dot(first: Floats, second: Floats) -> float:
    if first.size < _LONG or not _are_alike(first, second):
        return float(np.vdot(first, second))
    return _dot(first.ravel(), second.ravel())


def total(values: Floats) -> float:
    if values.size < _LONG or not _are_alike(values):
        return float(np.add.reduce(values, axis=None))
    return _total(values.ravel())


def count_unequal(first: Floats, second: Floats | float) -> int:
    if first.size < _LONG or not (isinstance(second, np.ndarray) and _are_alike(first, second)):
        return int(np.count_nonzero(first != second))
    return int(_count_unequal(first.ravel(), second.ravel()))


def product(first: Floats, second: Floats) -> Floats:
    """Entry by entry."""
    if first.size < _LONG or not _are_alike(first, second):
        return first * second
    _multiply(first.ravel(), second.ravel(), (out := np.empty(first.shape)).ravel())
    return out


def plus(first: Floats, factor: float, second: Floats) -> Floats:
    """first + factor · second."""
    if first.size < _LONG or not _are_alike(first, second):
        return first + (second if factor == 1.0 else factor * second)
    _plus(first.ravel(), float(factor), second.ravel(), (out := np.empty(first.shape)).ravel())
    return out


def update(values: Floats, kept: float, factor: float, addition: Floats) -> None:
    """In place, kept · values + factor · addition."""
    if values.size >= _LONG and _are_alike(values, addition):
        _update(float(kept), float(factor), addition.ravel(), values.ravel())
        return
    if kept != 1.0:
        values *= kept
    values += addition if factor == 1.0 else factor * addition


def minus_product(first: Floats, factors: Floats, second: Floats) -> Floats:
    """first − factors · second, entry by entry."""
    if first.size < _LONG or not _are_alike(first, factors, second):
        return first - factors * second
    out = np.empty(first.shape)
    _minus_product(first.ravel(), factors.ravel(), second.ravel(), out.ravel())
    return out


def clipped(values: Floats, least: Floats | float, most: Floats | float) -> Floats:
    ends = (end for end in (least, most) if np.ndim(end))
    if values.size < _LONG or values.ndim > 1 or not _are_alike(values, *ends):
        return np.minimum(np.maximum(values, least), most)
    out = np.empty(values.shape)
    _clip(values, np.broadcast_to(least, out.shape), np.broadcast_to(most, out.shape), out)
    return out


def add_constant(values: Floats, constant: Any) -> None:
    """In place."""
    if values.size < _LONG or values.ndim > 1 or not _are_alike(values):
        values += constant
    else:
        _add_constant(float(constant), values)


def with_last_row(rows: Floats, last: Floats | float) -> Floats:
    if rows.size < _LONG or not _are_alike(rows):
        return np.concatenate((rows, np.asarray(last)[None]))
    out = np.empty((len(rows) + 1, *rows.shape[1:]))
    _copy(rows.ravel(), out[:-1].ravel())
    out[-1] = last
    return out


def contiguous(values: Array) -> Array:
    """``np.ascontiguousarray``, which is slow for a large matrix that is stored by columns."""
    is_turned = values.ndim == 2 and values.flags.f_contiguous and not values.flags.c_contiguous
    if values.size < _LONG or not is_turned:
        return np.ascontiguousarray(values)
    out = np.empty(values.shape, values.dtype)
    _transpose(count_parts(_WORK_PER_ENTRY * values.size), values.T, out)
    return out


def share_in_use(factors: Floats) -> float:
    """About what share is not zero, for dividing a product among threads. One thread needs none."""
    if cores() == 1 or not len(factors):
        return 1.0
    sample = factors[:: 1 + len(factors) // _SAMPLE]
    return int(np.count_nonzero(sample)) / len(sample)


def summed(
    loop: Callable[..., Any], work: float, shape: tuple[int, ...], *arguments: Any,
    dtype: Any = np.float64, least: float = 0.0,
) -> Array:  # fmt: skip
    """Share a loop whose last argument is ``sums``, and add up each part's ``own_sum`` in order.

    Those may have more rows than ``shape``. ``least`` is as for ``count_parts``.
    """
    size = max(math.prod(shape), 1)
    if (parts := count_parts(work, max(least, _WORK_PER_PARTIAL_ENTRY * size))) > 1:
        parts = min(parts, max(_MOST_PARTIAL_ENTRIES // size, _COPIES_OF_LARGE_SUM))
        parts = int(min(parts, work / size))
    if parts <= 1:
        loop(1, *arguments, sums := np.empty((1, *shape), dtype))
        only: Array = sums[0]
        return only
    sums = np.empty((parts, shape[0] + math.ceil(_GAP * shape[0] / size), *shape[1:]), dtype)
    loop(parts, *arguments, sums)
    out = np.empty(shape, dtype)
    _add_rows(count_parts(_WORK_PER_ENTRY * sums.size), sums.reshape(parts, -1), out.ravel())
    return out


@view_helper
def own_sum(sums: Array, part: int) -> Array:
    """Set to zero by the thread that will use it."""
    own: Array = sums[part]
    flat = own.flat
    for k in range(own.size):
        flat[k] = 0.0
    return own


def _are_alike(first: Array, *others: Any) -> bool:
    for each in (first, *others):
        if not (each.flags.c_contiguous and each.shape == first.shape and each.dtype == _DOUBLE):
            return False
    return True


@by_rows(_WORK_PER_ENTRY)
def _dot(first: Floats, second: Floats) -> float:
    found = 0.0
    for i in range(first.size):
        found += first[i] * second[i]
    return found


@by_rows(_WORK_PER_ENTRY)
def _total(values: Floats) -> float:
    found = 0.0
    for i in range(values.size):
        found += values[i]
    return found


@by_rows(_WORK_PER_ENTRY)
def _count_unequal(first: Floats, second: Floats) -> float:
    count = 0
    for i in range(first.size):
        count += first[i] != second[i]
    return count


@by_rows(_WORK_PER_ENTRY)
def _copy(values: Floats, out: Floats) -> None:
    for i in range(out.size):
        out[i] = values[i]


@by_rows(_WORK_PER_ENTRY)
def _multiply(first: Floats, second: Floats, out: Floats) -> None:
    for i in range(out.size):
        out[i] = first[i] * second[i]


@by_rows(_WORK_PER_ENTRY)
def _plus(first: Floats, factor: float, second: Floats, out: Floats) -> None:
    for i in range(out.size):
        out[i] = first[i] + factor * second[i]


@by_rows(_WORK_PER_ENTRY)
def _update(kept: float, factor: float, addition: Floats, values: Floats) -> None:
    for i in range(values.size):
        values[i] = kept * values[i] + factor * addition[i]


@by_rows(_WORK_PER_ENTRY)
def _minus_product(first: Floats, factors: Floats, second: Floats, out: Floats) -> None:
    for i in range(out.size):
        out[i] = first[i] - factors[i] * second[i]


@by_rows(_WORK_PER_ENTRY)
def _clip(values: Floats, least: Floats, most: Floats, out: Floats) -> None:
    for i in range(out.size):
        raised = least[i] if values[i] < least[i] else values[i]
        out[i] = most[i] if raised > most[i] else raised


@by_rows(_WORK_PER_ENTRY)
def _add_constant(constant: float, values: Floats) -> None:
    for i in range(values.size):
        values[i] += constant


@in_parts
def _add_rows(part: int, parts: int, sums: Array, out: Array) -> None:
    start, stop = stripe_of(out.size, part, parts)
    for k in range(start, stop):
        out[k] = sums[0, k] + sums[1, k]
    for other in range(2, len(sums)):
        for k in range(start, stop):
            out[k] += sums[other, k]


@in_parts
def _transpose(part: int, parts: int, given: Array, out: Array) -> None:
    """In square tiles, which stay in the cache."""
    height, width = out.shape
    across = -(-width // _TILE)
    start, stop = stripe_of(across * -(-height // _TILE), part, parts)
    for tile in range(np.intp(start), np.intp(stop)):
        top, left = tile // across * _TILE, tile % across * _TILE
        for i in range(np.uint64(top), np.uint64(min(top + _TILE, height))):
            for j in range(np.uint64(left), np.uint64(min(left + _TILE, width))):
                out[i, j] = given[j, i]
