"""The three forms that a file of rankings can take, each read as the same rows."""

import csv
import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.evaluate.files import parse_box, read_lines, read_text
from resight.pipeline_lib.records import Box

_CORNERS = ("x1", "y1", "x2", "y2")


@dataclass(frozen=True, slots=True)
class Row:
    """One hit, as the file gives it."""

    line: int
    query: str
    image: str
    rank: float | None = None
    score: float | None = None
    box: Box | None = None


def read_rows(file: Path) -> Iterator[Row]:
    suffix = file.suffix.lower()
    if suffix in (".jsonl", ".ndjson", ".json"):
        return _json_rows(file)
    return _table_rows(file) if suffix in (".csv", ".tsv") else _list_rows(file)


def _json_rows(file: Path) -> Iterator[Row]:
    """One object a line, as `resight search --json` prints."""
    for number, line in read_lines(file):
        try:
            fields = json.loads(line)
        except json.JSONDecodeError:
            fields = None
        if not isinstance(fields, dict):
            raise UserError(f"Line {number} of {file} is not a JSON object; write one hit a line, as JSON Lines.")
        yield _row(file, number, fields)


def _table_rows(file: Path) -> Iterator[Row]:
    """A header that names the columns, perhaps below a title, and then one hit a row."""
    lines = read_text(file).splitlines()
    headers = (
        (start, delimiter, [cell.strip().lower() for cell in next(csv.reader([line], delimiter=delimiter), [])])
        for start, line in enumerate(lines)
        for delimiter in ",;\t|"
    )
    start, delimiter, header = next(
        (h for h in headers if "query" in h[2] and {"image", "path"} & {*h[2]}), (0, "", [])
    )
    if not header:
        raise UserError(f"{file} has no header with the columns query and image; add one above the rows.")
    numeric = [place for place, column in enumerate(header) if column in ("rank", "score", *_CORNERS)]
    marks: set[str] = set()
    rows = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
    for cells in ([cell.strip() for cell in row] for row in rows):
        number = start + 1 + rows.line_num
        if not any(cells) or cells[0].startswith("#") or [cell.lower() for cell in cells] == header:
            continue
        if any(cells[len(header) :]):
            raise UserError(
                f"Line {number} of {file} has more cells than the header; quote any that hold {delimiter!r}."
            )
        for place in (place for place in numeric if place < len(cells)):
            marks |= {".", ","} & set(cells[place])
            cells[place] = cells[place].replace(",", ".")
        if len(marks) > 1:
            raise UserError(
                f"By line {number}, the numbers in {file} use both . and , and one may mark thousands; "
                "write them all as in 1234.5."
            )
        fields: dict[str, Any] = dict(zip(header, cells, strict=False))
        if any(fields.get(corner) for corner in _CORNERS):
            fields["box"] = [fields.get(corner, "") for corner in _CORNERS]
        yield _row(file, number, fields)


def _list_rows(file: Path) -> Iterator[Row]:
    """One query a line, and then its hits. In Holidays' result files each hit follows its rank."""
    for number, line in read_lines(file):
        query, *hits = line.split("\t") if "\t" in line else line.split()
        if hits and hits[::2] == [str(rank) for rank in range(len(hits) // 2)]:
            hits = hits[1::2]
        yield from (Row(number, query.strip(), image) for image in hits if image.strip())


def _row(file: Path, number: int, fields: Mapping[str, Any]) -> Row:
    where = f"Line {number} of {file}"
    query, image, box = fields.get("query"), fields.get("path") or fields.get("image"), fields.get("box")
    if query in (None, "") or not image:
        raise UserError(f"{where} lacks its {'image' if not image else 'query'}; give each hit a query and an image.")
    if box and not isinstance(box, list):
        box = str(box).strip("[]()").replace(",", " ").split()
    rank, score = (_number(fields.get(key), key, where) for key in ("rank", "score"))
    if isinstance(query, float) and query.is_integer():
        query = int(query)
    return Row(number, str(query), str(image), rank, score, parse_box(box, where) if box else None)


def _number(value: Any, key: str, where: str) -> float | None:
    if value in (None, ""):
        return None
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise UserError(f"{where} has the {key} {value!r}; give a plain number, such as 3 or 0.75.")
    return number
