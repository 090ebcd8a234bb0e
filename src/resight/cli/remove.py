"""`resight remove`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

import resight
from resight.cli.options import IndexOption, JsonOption
from resight.pipeline_lib.report.text import counted, printable

_COPIES_SHOWN = 20


def remove(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Image files or folders.")],
    index: IndexOption,
    undo: Annotated[bool, typer.Option("--undo", help="Let the next ingest take them in again.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Take images out of an index, and keep them out. The files are left alone."""
    report = resight.remove(paths, index, undo=undo)
    if as_json:
        print(json.dumps(asdict(report)))
        return
    what = f"{counted(report.images, 'image')}, in {counted(report.files, 'file')}"
    if undo:
        print(f"The next ingest takes in again {what}.")
    else:
        print(f"Removed from the index {what}; --undo reverses this." if report.files else "That is removed already.")
    for copy in report.copies[:_COPIES_SHOWN]:
        print(printable(f"Also, as a copy: {copy}"))
    if len(report.copies) > _COPIES_SHOWN:
        print(f"And {len(report.copies) - _COPIES_SHOWN:,} more copies.")
