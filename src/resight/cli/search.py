"""`resight search`."""

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import resight
from resight.cli.options import DeviceOption, IndexOption, JsonOption, WorkersOption
from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.report.text import printable

if TYPE_CHECKING:
    from resight.pipeline_lib.corpus.query_list import QueryRow
    from resight.pipeline_lib.records import Hit


def search(
    index: IndexOption,
    image: Annotated[str | None, typer.Argument(metavar="[IMAGE]", help="A photo of what to look for.")] = None,
    box: Annotated[
        str | None, typer.Option(metavar="x1,y1,x2,y2", help="Where it is in that photo, in pixels as displayed.")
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
    from resight.pipeline_lib.corpus.box import checked_box
    from resight.pipeline_lib.corpus.query_list import QueryRow, read_query_list
    from resight.pipeline_lib.report.hits import hit_rows, hit_table
    from resight.pipeline_lib.report.sheet import MAX_LINES, check_sheet_file
    from resight.pipeline_lib.search.request import Example, SearchSettings

    settings = SearchSettings(k, min_score, expand, stride, device, workers)
    if (image is None) == (queries is None):
        raise UserError("Give either an IMAGE or --queries FILE.csv.")
    if queries is not None and box is not None:
        raise UserError("--box belongs to a single IMAGE; put each query's box in the columns x1, y1, x2, y2.")
    if sheet is not None:
        check_sheet_file(sheet)
    corners = None if box is None else checked_box(box.strip("[]() ").replace(",", " ").split())  # type: ignore
    rows = read_query_list(queries) if queries else [QueryRow(0, 0, Path(image or ""), corners, None)]
    good = [row for row in rows if isinstance(row, QueryRow)]
    answers = resight.open(index).answer([Example(row.image, row.box) for row in good], settings)

    drawn: list[tuple[QueryRow, list[Hit]]] = []
    faults = 0
    for row in rows:
        if isinstance(row, QueryRow):
            answer = next(answers)
            error = answer.error
        else:
            error = row.reason
        if error and queries is None:
            raise UserError(error)
        if error or not isinstance(row, QueryRow):
            faults += 1
            print(printable(f"resight: {queries}, line {row.line}: {error}"), file=sys.stderr)
            continue
        if as_json:
            sys.stdout.writelines(json.dumps(hit) + "\n" for hit in hit_rows(row.number, answer.hits, row.name))
        elif queries is None:
            print(hit_table(answer.hits))
        else:
            print(f"{printable(f'Query {row.number}: {row.name or row.image}')}\n{hit_table(answer.hits)}\n")
        if sheet is not None:
            drawn.append((row, answer.hits if len(drawn) <= MAX_LINES else []))
    if sheet is not None and drawn:
        _draw(sheet, drawn)
    if faults:
        raise typer.Exit(2)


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
