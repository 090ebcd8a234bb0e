"""`resight status`."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

import resight
from resight.cli.options import IndexOption, JsonOption
from resight.pipeline_lib.report.text import counted, printable, size_text

if TYPE_CHECKING:
    from resight.pipeline_lib.store.status import Status


def status(
    index: IndexOption,
    failures: Annotated[bool, typer.Option("--failures", help="List the failed files, with their reasons.")] = False,
    removed: Annotated[bool, typer.Option("--removed", help="List the files that `remove` keeps out.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show what an index holds."""
    state = resight.status(index)
    if as_json:
        print(json.dumps(asdict(state)))
        return
    lines = [f"{failure.path}: {failure.reason}" for failure in state.failures] if failures else []
    lines += state.removals if removed else []
    if not failures and not removed:
        lines = [f"{name:<9}{text}" for name, text in _summary(state)]
    for line in lines:
        print(printable(line))


def _summary(state: "Status") -> Iterator[tuple[str, str]]:
    yield "Index", state.index
    name = state.recipe["name"] if state.recipe else "none: the vectors were imported"
    yield "Recipe", f"{name}, compressed" if state.compressed else name
    if state.recipe:
        yield "Images", f"{state.images:,}, in {counted(state.files, 'file')}"
    length = f" of {state.dim:,} {'bits' if state.binary else 'values'}" if state.dim else ""
    yield "Vectors", f"{state.vectors:,}{length}, in {counted(state.shards, 'shard')}"
    hint = f"; `resight compact` frees the space of {counted(state.reclaimable, 'image')}" if state.reclaimable else ""
    yield "Size", size_text(state.bytes) + hint
    if state.hidden:
        yield "Hidden", f"{counted(state.hidden, 'image')} whose files vanished, kept for 30 days in case they return"
    if state.failed:
        yield "Failed", f"{counted(state.failed, 'file')}; see --failures"
    if state.removed:
        yield "Removed", f"{counted(state.removed, 'file')}; see --removed"
    for source in state.sources:
        yield "Source", f"{source.path} ({counted(source.files, 'file')}){'  MISSING' if source.missing else ''}"
    for pattern in state.excludes:
        yield "Exclude", pattern
