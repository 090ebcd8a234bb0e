"""`resight verify`."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

import resight
from resight.cli.options import IndexOption, JsonOption
from resight.pipeline_lib.report.text import counted, printable, size_text

if TYPE_CHECKING:
    from resight.pipeline_lib.store.verify import VerifyReport


def verify(
    index: IndexOption,
    repair: Annotated[
        bool, typer.Option("--repair", help="Move damaged files aside, so that the next ingest restores their images.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Let --repair give up what no source can restore.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Check every byte of an index, and exit 1 if it is damaged."""
    report = resight.verify(index, repair=repair, force=force)
    print(json.dumps(asdict(report)) if as_json else "\n".join(map(printable, _lines(report))))
    if not report.sound:
        raise typer.Exit(1)


def _lines(report: "VerifyReport") -> Iterator[str]:
    for damage in report.damage:
        yield f"Damaged: {damage.file} {damage.fault}."
    for loss in report.beyond_repair:
        yield f"{'Given up' if report.repaired else 'No source can restore'}: {loss}."
    if report.repaired:
        yield "Repaired; what was damaged is in the index's folder damaged/."
        if report.to_restore:
            yield f"Run `resight ingest` on the index to bring back {counted(report.to_restore, 'image')}."
    elif report.sound:
        yield f"The index is sound: {report.files:,} files, {size_text(report.bytes)}."
    elif not report.bytes:
        yield "Restore the index from a backup, or build a new one."
    elif report.beyond_repair:
        yield "Nothing was changed. Bring back what is away, restore from a backup, or add --force to give it up."
    else:
        yield "Restore these files from a backup, or run `resight verify --repair`."
