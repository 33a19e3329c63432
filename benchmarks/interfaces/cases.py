"""The generated data, and one learner's case on it."""

import time
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from tailrace.learners import create

SMALL = 1000
SECONDS = 0.15
"""For each timing that can be cut short."""


class Shape(NamedTuple):
    features: int
    classes: int
    most_rows: int
    text: bool = False
    missing: float = 0.0


SHAPES = {
    "narrow": Shape(10, 2, 1_024_000),
    "wide": Shape(500, 10, 16_000),
    "text": Shape(10, 2, 512_000, text=True),
    "missing": Shape(30, 3, 256_000, missing=0.4),
    "100-class": Shape(20, 100, 256_000),
}


class Result(NamedTuple):
    """In samples a second."""

    ours: float
    peers: dict[str, float]
    limit: float

    @property
    def ratio(self):
        return self.ours / max(self.peers.values())


@cache
def generate(shape, *, whole=False):
    """Overlapping classes, in columns of unlike scales. Text columns have from about 5 to 2,000 values."""
    random = np.random.default_rng(7)
    labels = random.integers(shape.classes, size=shape.most_rows)
    centres = random.normal(size=(shape.classes, shape.features)) * 2 / shape.features**0.5
    numbers = centres[labels] + random.normal(size=(shape.most_rows, shape.features))
    numbers[random.random(numbers.shape) < shape.missing] = np.nan
    spreads = np.geomspace(0.5, 300 if shape.text else 3 if whole else 50, shape.features)
    numbers = (numbers * spreads).round(0 if whole or shape.text else 4) + 0.0
    frame = pl.DataFrame(numbers, [f"x{j}" for j in range(shape.features)], nan_to_null=True)
    if shape.text:
        frame = frame.select(pl.format("v{}", pl.col(name).cast(int)).alias(name) for name in frame.columns)
    return frame.with_columns(label="c" + pl.Series(labels).cast(str))


@dataclass(frozen=True)
class Case:
    learner: str
    shape: Shape
    large: bool

    @property
    def whole(self):
        """Every value is a category to this learner, so it gets whole numbers."""
        return self.learner == "categorical-nb" and not self.shape.text

    @cached_property
    def rows(self):
        """Large is as many as the learner takes in 0.1 to 0.4 s, within the shape's rows."""
        rows, frame = SMALL, generate(self.shape, whole=self.whole)
        seconds = lambda: timed(create(self.learner).test_then_train, *as_arrays(frame[:rows]))  # noqa: E731
        seconds()  # Compiling is not timed.
        while self.large and rows < len(frame) and seconds() < (0.1 if rows > SMALL else np.inf):
            rows = min(4 * rows, len(frame))
        return rows

    @cached_property
    def frame(self):
        return generate(self.shape, whole=self.whole)[: self.rows]

    @cached_property
    def arrays(self):
        return as_arrays(self.frame)

    @property
    def samples(self):
        """The first rows, as dicts without their gaps, and labels."""
        return _as_dicts(self.shape, self.whole)[: None if self.large else SMALL]

    @cached_property
    def kernel(self):
        """The pace of `test_then_train`."""
        return self.rows / least(lambda: create(self.learner).test_then_train(*self.arrays))


@cache
def _as_dicts(shape, whole):
    rows = generate(shape, whole=whole).head(max(400_000 // shape.features, 2 * SMALL)).to_dicts()
    labels = [row.pop("label") for row in rows]
    return list(zip(({k: v for k, v in x.items() if v is not None} for x in rows), labels, strict=True))


def as_arrays(frame):
    features, labels = frame.drop("label"), frame["label"].str.slice(1).cast(int).to_numpy()
    return features if features.dtypes[0] == pl.String else features.to_numpy(
        order="c", writable=True
    ), labels


def timed(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def least(work):
    """The shortest of two to five rounds."""
    times = [timed(work), timed(work)]
    while len(times) < 5 and sum(times) < SECONDS:
        times.append(timed(work))
    return min(times)


def pace(step, samples, seconds=SECONDS):
    """How many of the samples `step` takes a second, until they or the time run out."""
    started, done = time.perf_counter(), 0
    while done < len(samples) and time.perf_counter() - started < seconds:
        part = samples[done : done + 1 + done // 4]
        for x, y in part:
            step(x, y)
        done += len(part)
    return done / (time.perf_counter() - started)


def in_series(*rates):
    return 1 / sum(1 / rate for rate in rates)
