"""Hits as JSON rows, as a table for a terminal, and as a row of a contact sheet."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from resight.pipeline_lib.records import Hit
from resight.pipeline_lib.report.text import printable


def hit_rows(query: int, hits: Sequence[Hit], name: str | None = None) -> Iterator[dict[str, Any]]:
    label = {} if name is None else {"name": name}
    for rank, hit in enumerate(hits, 1):
        box = hit.box and list(hit.box)
        yield {"query": query, **label, "rank": rank, "path": hit.path, "score": hit.score, "box": box}


def hit_table(hits: Sequence[Hit]) -> str:
    """The path comes last and whole, so that it can be copied however long it is."""
    if not hits:
        return "No hits."
    rows = [("rank", "score", "box", "path")]
    for rank, hit in enumerate(hits, 1):
        box = ",".join(f"{value:.0f}" for value in hit.box) if hit.box else "-"
        rows.append((str(rank), f"{hit.score:.3f}", box, printable(hit.path)))
    ranks, scores, boxes = (max(len(row[column]) for row in rows) for column in range(3))
    return "\n".join(f"{rank:>{ranks}}  {score:>{scores}}  {box:<{boxes}}  {path}" for rank, score, box, path in rows)


def hit_caption(rank: int, hit: Hit) -> str:
    return f"{rank}. {hit.score:.3f}  {os.path.basename(hit.path)}"
