"""`resight search`."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import resight
from resight.cli.options import DeviceOption, IndexOption, JsonOption, WorkersOption
from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.report.text import printable

if TYPE_CHECKING:
    from resight.api.index import Index
    from resight.pipeline_lib.corpus.query_list import BadRow, QueryRow
    from resight.pipeline_lib.records import Hit
    from resight.pipeline_lib.search.request import Answer, Example, SearchSettings


def search(
    index: IndexOption,
    images: Annotated[
        list[str] | None, typer.Argument(metavar="[IMAGE]...", help="A photo of what to look for, or several.")
    ] = None,
    boxes: Annotated[
        list[str] | None,
        typer.Option(
            "--box",
            metavar="x1,y1,x2,y2",
            help="Where it is, in pixels as displayed. Repeat it for each photo (or say whole), or for one photo.",
        ),
    ] = None,
    queries: Annotated[
        Path | None,
        typer.Option(metavar="FILE.csv", help="Many searches, with the columns image and x1, y1, x2, y2, name."),
    ] = None,
    k: Annotated[
        int | None, typer.Option("-k", metavar="N", help="The most hits to return.", show_default="20")
    ] = None,
    min_score: Annotated[
        float | None, typer.Option(metavar="S", help="Only hits that score this much; without -k, all of them.")
    ] = None,
    rerank: Annotated[
        str | None,
        typer.Option(metavar="N|all", help="How many images to compare in detail.", show_default="the recipe's"),
    ] = None,
    fast: Annotated[bool, typer.Option("--fast", help="Scan one bit a value first; it may miss a few.")] = False,
    expand: Annotated[bool, typer.Option("--expand", help="Search again from the hits.")] = False,
    stride: Annotated[
        int | None, typer.Option(metavar="N", help="Hits in each step of an ne-* expansion.", show_default="3")
    ] = None,
    sheet: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the hits, as .jpg, .png or .webp.")] = None,
    device: DeviceOption = "auto",
    workers: WorkersOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find the images that show an object."""
    from resight.pipeline_lib.corpus.query_list import read_query_list
    from resight.pipeline_lib.report.hits import hit_rows, hit_table, reranking_note
    from resight.pipeline_lib.report.sheet import MAX_LINES, check_sheet_file
    from resight.pipeline_lib.search.request import Example, SearchSettings

    depth: Any = int(rerank) if rerank and rerank.isdecimal() else rerank
    settings = SearchSettings(k, min_score, expand, stride, device, workers, depth, fast)
    if (not images) == (queries is None):
        raise UserError("Give either an IMAGE or --queries FILE.csv.")
    if queries is not None and boxes:
        raise UserError("--box belongs to an IMAGE; put each query's box in the columns x1, y1, x2, y2.")
    if sheet is not None:
        check_sheet_file(sheet)
    groups, faults = _group(read_query_list(queries)) if queries else ([_rows(images or [], boxes or [])], {})
    opened = resight.open(index)
    _warn(queries, faults)
    failed, drawn = bool(faults), list[tuple["QueryRow", list["Hit"]]]()
    answers = _answers(opened, [[Example(row.image, row.box) for row in rows] for rows in groups], settings)
    for rows, answer in zip(groups, answers, strict=True):
        if answer.error and queries is None:
            raise UserError(answer.error)
        _warn(queries, {rows[number].line: fault for number, fault in answer.faults.items()})
        failed |= bool(answer.faults)
        if not (sound := [row for number, row in enumerate(rows) if number not in answer.faults]):
            continue
        number, name, hits = rows[0].number, rows[0].name, answer.hits
        if as_json:
            sys.stdout.writelines(json.dumps(hit) + "\n" for hit in hit_rows(number, hits, name))
            if hits.reranked:
                print(f"Query {number}: " * (queries is not None) + reranking_note(hits, min_score), file=sys.stderr)
        elif queries is None:
            print(hit_table(hits, min_score))
        else:
            print(f"{printable(f'Query {number}: {name or rows[0].image}')}\n{hit_table(hits, min_score)}\n")
        if sheet is not None:
            drawn.append((sound[0], hits if len(drawn) <= MAX_LINES else []))
    if sheet is not None and drawn:
        _draw(sheet, drawn)
    if failed:
        raise typer.Exit(2)


def _rows(images: list[str], boxes: list[str]) -> "list[QueryRow]":
    from resight.pipeline_lib.corpus.box import checked_box
    from resight.pipeline_lib.corpus.query_list import QueryRow
    from resight.pipeline_lib.search.request import pair_examples

    texts: list[Any] = [box.strip("[]() ").replace(",", " ").split() for box in boxes]
    corners = [None if text == ["whole"] else checked_box(text) for text in texts]
    return [QueryRow(0, 0, Path(str(each.image)), each.box, None) for each in pair_examples(images, corners)]


def _group(rows: "Sequence[QueryRow | BadRow]") -> "tuple[list[list[QueryRow]], dict[int, str]]":
    """Rows that share a name are one query. The rows that cannot be used come apart, by line."""
    from resight.pipeline_lib.corpus.query_list import BadRow

    groups: dict[str | int, list[QueryRow]] = {}
    faults = {}
    for row in rows:
        if isinstance(row, BadRow):
            faults[row.line] = row.reason
        else:
            groups.setdefault(row.name or row.number, []).append(row)
    return list(groups.values()), faults


def _answers(index: "Index", queries: "list[list[Example]]", settings: "SearchSettings") -> "Iterator[Answer]":
    """With `--rerank all` each query has a progress bar, which is over before its hits are printed."""
    from resight.pipeline_lib.report.progress import shown_progress

    if settings.rerank != "all" or not queries:
        yield from index.answer(queries, settings)
        return
    for examples in queries:
        with shown_progress(True) as progress:
            (answer,) = index.answer([examples], settings, progress)
        yield answer


def _warn(queries: Path | None, faults: dict[int, str]) -> None:
    for line, fault in faults.items():
        print(printable(f"resight: {queries}, line {line}: {fault}"), file=sys.stderr)


def _draw(sheet: Path, found: "Sequence[tuple[QueryRow, list[Hit]]]") -> None:
    from resight.pipeline_lib.report.hits import hit_caption
    from resight.pipeline_lib.report.sheet import SheetRow, Tile, write_sheet

    rows = [
        SheetRow(
            Tile(row.image, row.box, row.name or os.path.basename(row.image)),
            [Tile(hit.path, hit.box, hit_caption(rank, hit)) for rank, hit in enumerate(hits, 1)],
        )
        for row, hits in found
    ]
    write_sheet(sheet, rows)
    print(printable(f"The contact sheet is {sheet}."), file=sys.stderr)
