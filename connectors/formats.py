"""The formats of files. This imports nothing heavy, and a format's module is loaded when it is read."""

from __future__ import annotations

from typing import NamedTuple

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")


class Format(NamedTuple):
    module: str
    source: str
    suffixes: tuple[str, ...]
    can_grow: bool = False
    """Whether `--follow` applies."""


FORMATS = {
    "csv": Format("text", "TextSource", (".csv", ".tsv", ".tab", ".psv"), can_grow=True),
    "jsonl": Format("text", "TextSource", JSON_SUFFIXES, can_grow=True),
    "parquet": Format("parquet", "ParquetSource", (".parquet", ".pq")),
    "excel": Format("workbook", "WorkbookSource", (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")),
    "idx": Format("idx", "IdxSource", (".idx", "-ubyte")),
    "images": Format("images", "ImageFolder", (), can_grow=True),
}
