"""Exact k nearest neighbours in a sliding window."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from msgspec import Meta

from tailrace.learners.arrays import Axes, Codes, Floats, Ints, Singles, with_room
from tailrace.learners.compiled import kernel, step
from tailrace.learners.kernels import kernel_for
from tailrace.learners.metric import Query, aim, category_distance, number_distance
from tailrace.learners.moments import Moments, NumericLearner, combine, observe_row
from tailrace.learners.placement import Part
from tailrace.learners.samples import MISSING
from tailrace.learners.shortlist import bound_terms
from tailrace.learners.sketch import Sketch, catch_up, set_bounds
from tailrace.learners.tables import Table
from tailrace.learners.threads import share

_WINDOWS_A_BLOCK = 3
_NOBODY = np.iinfo(np.int64).max
_AGE_BITS = (1 << 32) - 1
_BAND = 192
_LANES = 64
# Below these, the sketch is quicker than a matrix product, which pays twice for gaps and ignores categories.
_FEWEST_QUERIES, _FEWEST_NUMBERS, _FEWEST_UNTIDY_NUMBERS = 32, 12, 100
_BOUNDS_AT_ONCE = 1 << 24


class Nearest(NamedTuple):
    """The best candidates so far, nearest first."""

    distances: Annotated[Floats, Axes("neighbour", scratch=True)]
    ages: Annotated[Ints, Axes("neighbour", np.int64, scratch=True)]
    """Each one's rank by age in the window: 0 is the oldest."""
    lane_keys: Annotated[Ints, Axes("lane", np.int64, scratch=True)]


class Window(NamedTuple):
    """A ring: the n-th sample learned lies at place n % window."""

    numbers: Annotated[Floats, Axes("place number", fill=np.nan)]
    slots: Annotated[Codes, Axes("place column", np.int32, fill=MISSING)]
    labels: Annotated[Codes, Axes("place", np.int32)]
    learned: Annotated[Ints, Axes(dtype=np.int64)]
    moments: Moments
    query: Query
    nearest: Nearest
    sketch: Sketch
    window: int
    by_distance: bool
    by_square: bool


@dataclass(eq=False, kw_only=True)
class KNN(NumericLearner[Window]):
    """Lets the k nearest of the latest samples vote. Of two at the same distance, the older is nearer.

    k: how many neighbours vote.
    window: how many samples are kept.
    weights: "distance" gives each vote 1 / distance, and leaves the vote to exact matches if there are any;
        "square" does so with 1 / distance²; "uniform" counts all alike.
    scale: "standard" divides numbers by their running deviation; "none" takes them as they are.
    shared_scale: treat all number columns as one vector, as for pixels.

    >>> model = KNN(k=3, weights="uniform")
    >>> model.learn_many([[0.0], [1.0], [2.0], [9.0]], ["a", "a", "b", "b"])
    >>> model.predict_proba_many([[0.5]]).round(2).tolist()
    [[0.67, 0.33]]
    """

    name = "knn"
    state_type = Window
    logarithmic = False

    k: Annotated[int, Meta(ge=1, le=1_000_000)] = 5
    window: Annotated[int, Meta(ge=1, le=1_000_000_000)] = 1000
    weights: Literal["distance", "square", "uniform"] = "distance"
    scale: Literal["standard", "none"] = "standard"

    def _own_sizes(self) -> dict[str, int]:
        return {"place": min(with_room(self.learned), self.window), "neighbour": self.k, "lane": _LANES}

    def _kernel_settings(self) -> dict[str, Any]:
        choices = {"standardise": self.scale == "standard", "by_distance": self.weights != "uniform"}
        return {**super()._kernel_settings(), **choices, "by_square": self.weights == "square"}

    def _effort(self) -> int:
        return (self.encoding.number_count + len(self.encoding.slots) + 8) * len(self.state.labels) // 8

    def _run(self, numbers: Floats, slots: Codes, labels: Codes, scores: Floats) -> None:
        if len(scores) < _FEWEST_QUERIES or not self._suits_a_product():
            super()._run(numbers, slots, labels, scores)
            return
        start = 0
        while start < len(labels):
            # While the window fills, blocks grow with it, so that each starts from moments worth having.
            kept = min(int(self.state.learned[0]), self.window)
            size = (
                max(_WINDOWS_A_BLOCK * kept, _BAND) if kept < self.window else _WINDOWS_A_BLOCK * kept + 1024
            )
            block = slice(start, start := start + size)
            self._run_bounded(numbers[block], slots[block], labels[block], scores[block])

    def _run_bounded(self, numbers: Floats, slots: Codes, labels: Codes, scores: Floats) -> None:
        state, before = self.state, int(self.state.learned[0])
        window = state.numbers[:before]
        terms = bound_terms(state.query, state.moments, window, before, numbers, labels)
        if terms is None:
            super()._run(numbers, slots, labels, scores)
            return
        # Each band of queries meets only the candidates that are in the window while it lasts.
        queries, candidates = terms
        stride = max(min(len(state.labels) // 8, _BOUNDS_AT_ONCE // len(state.labels)), _BAND)

        def search(model: KNN, band: slice) -> None:
            arrived = len(window) + int(state.learned[0]) - before
            joining = np.count_nonzero(labels[band] != MISSING)
            bounds = queries[band] @ candidates[max(arrived - self.window, 0) : arrived + joining].T
            _within_bounds(model.state, numbers[band], slots[band], labels[band], scores[band], bounds)

        if len(window) > 2 * len(labels) and len(candidates) == len(window):
            pieces = super()._pieces(len(labels))
        else:
            pieces = [(self, 0, len(labels))]

        def search_piece(piece: tuple[KNN, int, int]) -> None:
            model, first, stop = piece
            for start in range(first, stop, stride):
                search(model, slice(start, min(start + stride, stop)))

        share(search_piece, pieces)

    def _pieces(self, rows: int) -> list[tuple[Self, int, int]]:
        """A large window's terms are worked out once, and the queries are shared out after that."""
        large = self._suits_a_product() and len(self.state.labels) > 2 * rows
        return [(self, 0, rows)] if large else super()._pieces(rows)

    def _suits_a_product(self) -> bool:
        untidy = self.encoding.slots or (self.state.moments.seen < self.state.learned[0]).any()
        return self.encoding.number_count >= (_FEWEST_UNTIDY_NUMBERS if untidy else _FEWEST_NUMBERS)

    def _absorb(self, parts: list[Part]) -> None:
        """The window takes the newest samples of each part by turns."""
        self._fit_sizes()
        state, ages, numbers, slots, labels = self.state, [], [], [], []
        combine(state.moments, [(own.state.moments, place, 1.0) for own, place in parts], "number")
        for own, place in parts:
            places = own._newest_places()
            ages.append(np.arange(len(places)))
            numbers.append(np.full((len(places), self.encoding.number_count), np.nan))
            numbers[-1][:, place.of["number"]] = own.state.numbers[places]
            slots.append(np.full((len(places), len(self.encoding.slots)), MISSING))
            slots[-1][:, place.of["column"]] = np.append(place.of["slot"], MISSING)[own.state.slots[places]]
            labels.append(place.of["class"][own.state.labels[places]])
        chosen = np.argsort(np.concatenate(ages), kind="stable")[: self.window]
        state.learned[0] = sum(own.state.learned[0] for own, _ in parts)
        for array, rows in ((state.numbers, numbers), (state.slots, slots), (state.labels, labels)):
            array[self._newest_places()] = np.concatenate(rows)[chosen]

    def _newest_places(self) -> Ints:
        learned = int(self.state.learned[0])
        return np.arange(learned - 1, max(learned - self.window, 0) - 1, -1) % self.window

    def examples(self, most: int) -> dict[str, Floats]:
        """For each class, smallest first, the numbers of its newest samples in the window."""
        places, names = self._newest_places(), list(self.encoding.class_index)
        labels = self.state.labels[places]
        return {names[c]: self.state.numbers[places[labels == c][:most]] for c in self.encoding.class_order}

    def describe(self) -> list[Table]:
        counts = np.bincount(self.state.labels[: self.state.learned[0]], minlength=len(self.encoding.classes))
        return [self._by_class("window", ["count"], counts[None])]


@kernel_for(Window)
def _test_then_train(state: Window, numbers: Floats, slots: Codes, labels: Codes, scores: Floats) -> int:
    for row in range(len(labels)):
        learned, kept = state.learned[0], min(state.learned[0], state.window)
        if labels[row] != MISSING and learned % state.window >= len(state.labels):
            return row
        if len(scores):
            aim(state.query, state.moments, numbers[row])
            catch_up(state.sketch, state.numbers, state.slots, state.moments.mean, learned, state.window)
            set_bounds(state.sketch, state.query, slots[row], kept, _oldest_place(state))
            _predict(state, slots[row], state.sketch.bounds[:kept], scores[row])
        if labels[row] != MISSING:
            _keep(state, numbers[row], slots[row], labels[row])
    return len(labels)


@kernel
def _within_bounds(
    state: Window, numbers: Floats, slots: Codes, labels: Codes, scores: Floats, bounds: Singles
) -> None:
    """`bounds` has a column for each candidate in order of age, from the window's oldest."""
    arrived = min(state.learned[0], state.window)
    for row in range(len(labels)):
        aim(state.query, state.moments, numbers[row])
        _predict(
            state,
            slots[row],
            bounds[row, arrived - min(state.learned[0], state.window) : arrived],
            scores[row],
        )
        if labels[row] != MISSING:
            _keep(state, numbers[row], slots[row], labels[row])
            arrived += 1


@step
def _predict(state: Window, slots: Codes, bounds: Singles, votes: Floats) -> None:
    state.nearest.distances[:] = math.inf
    state.nearest.ages[:] = _NOBODY
    _search_bounded(state, slots, bounds)
    _vote(state, votes)


@step
def _search_bounded(state: Window, slots: Codes, bounds: Singles) -> None:
    """Measure candidates in the order of their bounds, until a bound rules out the rest.

    Lane i is every 64th candidate from i. The least key of each lane takes one pass of SIMD.
    """
    lanes, distances, oldest = state.nearest.lane_keys, state.nearest.distances, _oldest_place(state)
    lanes[:] = _NOBODY
    for start in range(0, len(bounds), _LANES):
        stretch = bounds[start : start + _LANES]
        for lane in range(len(stretch)):
            lanes[lane] = min(lanes[lane], _key(stretch[lane], start + lane))
    least = _NOBODY
    for _ in range(2 * len(distances) + 8):
        least = _NOBODY
        for lane in range(len(lanes)):
            least = min(least, lanes[lane])
        chosen = least & _AGE_BITS
        if least == _NOBODY or bounds[chosen] > distances[-1]:
            return
        following = _NOBODY
        for age in range(chosen % _LANES, len(bounds), _LANES):
            key = _key(bounds[np.uint64(age)], age)
            following = min(following, key if key > least else _NOBODY)
        lanes[chosen % _LANES] = following
        _consider(state, slots, oldest, chosen)
    for lane in range(
        _LANES
    ):  # The bounds are loose, so keeping to their order would cost more than it saves.
        if lanes[lane] != _NOBODY and bounds[lanes[lane] & _AGE_BITS] <= distances[-1]:
            for age in range(lane, len(bounds), _LANES):
                if bounds[age] <= distances[-1] and _key(bounds[age], age) > least:
                    _consider(state, slots, oldest, age)


@step
def _key(bound: float, age: int) -> int:
    """Orders candidates by bound, and names them. Floats from 0 up sort as their bits do."""
    return int(np.int64(max(np.float32(bound).view(np.int32), np.int32(0))) << 32 | age)


@step
def _oldest_place(state: Window) -> int:
    return int(state.learned[0] % state.window) if state.learned[0] > state.window else 0


@step
def _place(state: Window, oldest: int, age: int) -> int:
    return oldest + age - (state.window if oldest + age >= state.window else 0)


@step
def _consider(state: Window, slots: Codes, oldest: int, age: int) -> None:
    """Measure one candidate, and let it in among the nearest if it belongs there."""
    distances, ages, place = state.nearest.distances, state.nearest.ages, _place(state, oldest, age)
    distance = number_distance(state.query, state.numbers[place]) + category_distance(
        slots, state.slots[place]
    )
    rank = len(ages)
    while rank and (
        distance < distances[rank - 1] or (distance == distances[rank - 1] and age < ages[rank - 1])
    ):
        rank -= 1
        if rank + 1 < len(ages):
            distances[rank + 1], ages[rank + 1] = distances[rank], ages[rank]
    if rank < len(ages):
        distances[rank], ages[rank] = distance, age


@step
def _vote(state: Window, votes: Floats) -> None:
    distances, ages, oldest = state.nearest.distances, state.nearest.ages, _oldest_place(state)
    votes[:] = 0.0
    for rank in range(len(ages)):
        if ages[rank] != _NOBODY:
            label = state.labels[_place(state, oldest, ages[rank])]
            if not state.by_distance:
                votes[label] += 1.0
            elif distances[0] > 0:
                votes[label] += 1.0 / (distances[rank] if state.by_square else math.sqrt(distances[rank]))
            elif distances[rank] == 0:
                votes[label] += 1.0


@step
def _keep(state: Window, x: Floats, slots: Codes, label: int) -> None:
    place = state.learned[0] % state.window
    for j in range(len(x)):
        state.numbers[place, j] = x[j]
    for j in range(len(slots)):
        state.slots[place, j] = slots[j]
    state.labels[place] = label
    state.learned[0] += 1
    observe_row(state.moments, x)
