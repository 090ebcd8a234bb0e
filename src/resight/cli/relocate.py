"""`resight relocate`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

import resight
from resight.cli.options import IndexOption, JsonOption
from resight.pipeline_lib.report.text import counted, printable


def relocate(
    old: Annotated[str, typer.Argument(metavar="OLD", help="Where the folder was.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Where it is now.")],
    index: IndexOption,
    as_json: JsonOption = False,
) -> None:
    """Tell an index that a folder has moved."""
    report = resight.relocate(old, new, index)
    if as_json:
        print(json.dumps(asdict(report)))
        return
    print(printable(f"Relocated {counted(report.files, 'file')} from {report.old} to {report.new}."))
    if report.changed or report.missing:
        print(f"Of those, {report.changed:,} differ and {report.missing:,} are missing; the next ingest sees to them.")
