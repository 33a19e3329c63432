"""What sinks write: predictions and rejects, each as JSON objects, table rows or messages."""

from __future__ import annotations

import re
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import repeat
from typing import Any, NamedTuple, Protocol, Self

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from tailrace.connectors.source import Headers, Origin
from tailrace.connectors.tags import Tags, objects

_FORMULA = re.compile(r"\s*[=+\-@\t\r]")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_LONGEST_IN_FILE = 1 << 20
_LONGEST_IN_MESSAGE = 900_000  # With its headers, this stays under a broker's default limit.
_LONGEST_KEY_AND_HEADERS = 50_000
_ENCODER = msgspec.json.Encoder()


class Messages(NamedTuple):
    values: Sequence[bytes | None]
    keys: Sequence[bytes | None] | None = None
    headers: Sequence[Headers] | None = None
    partition: int | None = None


class Records(Protocol):
    def objects(self) -> Sequence[Any]:
        """One value a record, for a JSON encoder."""

    def table(self) -> pl.DataFrame:
        """One row a record, with text that no spreadsheet would run."""

    def messages(self) -> Messages: ...

    def places(self) -> tuple[str, NDArray[np.int64]] | None:
        """If the records answer messages: their topic, and each one's partition and offset."""

    def __getitem__(self, rows: NDArray[np.int64]) -> Self: ...


class Answer(msgspec.Struct, gc=False):
    id: int | str
    prediction: str | None
    confidence: float
    """NaN is written as null."""
    model: str
    probabilities: dict[str, float] | msgspec.UnsetType = msgspec.UNSET
    duplicate: bool | msgspec.UnsetType = msgspec.UNSET


@dataclass(frozen=True)
class Answers:
    """One model's predictions."""

    tags: Tags
    topic: str | None
    model: str
    classes: Sequence[str]
    best: NDArray[np.int32]
    """Positions in `classes`; -1 where there is no prediction."""
    confidence: NDArray[np.float64]
    probabilities: NDArray[np.float64] | None
    known: NDArray[np.int32]
    """How many of `classes` each row's probabilities cover."""

    def objects(self, *, duplicate: bool = False) -> list[Answer]:
        chosen = objects([*self.classes, None]).take(self.best).tolist()
        fields = [self.tags.ids.tolist(), chosen, self.confidence.tolist(), repeat(self.model)]
        if duplicate or self.probabilities is not None:
            fields.append(repeat(msgspec.UNSET) if self.probabilities is None else self._by_class())
        return list(map(Answer, *fields, *[repeat(True)] * duplicate))

    def table(self) -> pl.DataFrame:
        ids, names = self.tags.ids, _inert_names((*self.classes, self.model, None))
        columns = {
            "id": pl.Series(list(map(_inert, map(str, ids)))) if ids.dtype == object else pl.Series(ids),
            "prediction": names.gather(self.best),
            "confidence": pl.Series(self.confidence, nan_to_null=True),
            "model": names.new_from_index(len(self.classes), len(ids)),
        }
        if self.probabilities is not None:  # One cell, since classes can appear after the header.
            columns["probabilities"] = pl.Series(list(map(_ENCODER.encode, self._by_class()))).cast(pl.String)
        return pl.DataFrame(columns)

    def messages(self) -> Messages:
        keys = self.tags.keys
        return Messages(
            _ENCODER.encode_lines(self.objects()).split(b"\n")[:-1], None if keys is None else keys.tolist()
        )

    def places(self) -> tuple[str, NDArray[np.int64]] | None:
        return None if self.topic is None or self.tags.places is None else (self.topic, self.tags.places)

    def __getitem__(self, rows: NDArray[np.int64]) -> Answers:
        probabilities = None if self.probabilities is None else self.probabilities[rows]
        arrays = {"best": self.best[rows], "confidence": self.confidence[rows], "known": self.known[rows]}
        return replace(self, tags=self.tags[rows], probabilities=probabilities, **arrays)  # type: ignore[arg-type]

    def _by_class(self) -> list[dict[str, float]]:
        assert self.probabilities is not None
        rows = zip(self.probabilities.tolist(), self.known.tolist(), strict=True)
        return [dict(zip(self.classes, row[:known], strict=False)) for row, known in rows]


class Reject(NamedTuple):
    source: str
    row: int
    reason: str
    origin: Origin
    kind: str


@dataclass(frozen=True)
class Rejects:
    """Bad samples of one source."""

    rejects: Sequence[Reject]

    def objects(self) -> list[dict[str, Any]]:
        return list(map(_described, self.rejects))

    def table(self) -> pl.DataFrame:
        rows = [{name: _inert(cell) for name, cell in row.items()} for row in self.objects()]
        return pl.DataFrame(rows, schema_overrides={"original_base64": pl.String})

    def messages(self) -> Messages:
        values, keys, headers = zip(*map(_dead_letter, self.rejects), strict=True)
        return Messages(values, keys, headers)

    def places(self) -> tuple[str, NDArray[np.int64]] | None:
        envelopes = [reject.origin.envelope for reject in self.rejects if reject.origin.envelope]
        if not envelopes:
            return None
        return envelopes[0].topic, np.array([(own.partition, own.offset) for own in envelopes])

    def __getitem__(self, rows: NDArray[np.int64]) -> Rejects:
        return Rejects([self.rejects[row] for row in rows])


def _described(reject: Reject) -> dict[str, Any]:
    content = reject.origin.content[:_LONGEST_IN_FILE]
    text = content.decode(errors="backslashreplace")
    return {
        "source": reject.source,
        "row": reject.row,
        "position": reject.origin.position,
        "reason": reject.reason,
        "original": text,
        "original_base64": None if text.encode() == content else b64encode(content).decode(),
        "cut": len(content) < len(reject.origin.content),
    }


def _dead_letter(reject: Reject) -> tuple[bytes, bytes | None, Headers]:
    """The original value, key and headers, and headers that say where it was and why it is here."""
    content, envelope = reject.origin.content, reject.origin.envelope
    notes: dict[str, Any] = {"reason": reject.reason[:1000], "position": reject.origin.position}
    key, headers = (envelope.key, envelope.headers) if envelope else (None, [])
    if envelope:
        notes |= {"topic": envelope.topic, "partition": envelope.partition, "offset": envelope.offset}
    else:
        notes["source"] = reject.source
    if (
        len(key or b"") + sum(len(name) + len(value or b"") for name, value in headers)
        > _LONGEST_KEY_AND_HEADERS
    ):
        key, headers, notes["cut"] = None, [], len(content)
    if len(content) > _LONGEST_IN_MESSAGE:
        notes["cut"] = len(content)
    added = [(f"tailrace.{name}", str(value).encode()) for name, value in notes.items()]
    return content[:_LONGEST_IN_MESSAGE], key, [*headers, *added]


def _inert(value: Any) -> Any:
    """An apostrophe before any text that a spreadsheet would take for a formula."""
    risky = type(value) is str and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if risky else value


@lru_cache(maxsize=8)
def _inert_names(names: tuple[str | None, ...]) -> pl.Series:
    return pl.Series(list(map(_inert, names)))
