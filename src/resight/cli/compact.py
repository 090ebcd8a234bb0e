"""`resight compact`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

import resight
from resight.cli.options import IndexOption, JsonOption
from resight.pipeline_lib.report.text import counted, size_text


def compact(
    index: IndexOption,
    prune: Annotated[
        bool, typer.Option("--prune", help="Also drop the images whose files vanished in the last 30 days.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Give back the space of images that are gone."""
    report = resight.compact(index, prune=prune)
    if as_json:
        print(json.dumps(asdict(report)))
        return
    print(
        f"Dropped {counted(report.dropped, 'image')}: {size_text(report.bytes_before)} in "
        f"{counted(report.shards_before, 'shard')} became {size_text(report.bytes_after)} in {report.shards_after:,}."
    )
    if report.hidden:
        print(f"Kept {counted(report.hidden, 'image')} whose files vanished in the last 30 days; --prune drops those.")
