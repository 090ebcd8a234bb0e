"""`resight compress`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

import resight
from resight.cli.options import IndexOption, JsonOption
from resight.pipeline_lib.report.text import printable, size_text


def compress(
    index: IndexOption,
    out: Annotated[str, typer.Option(metavar="DIR", help="The new index's folder.")],
    pca: Annotated[int | None, typer.Option(metavar="VALUES", help="Keep this many principal components.")] = None,
    itq: Annotated[int | None, typer.Option(metavar="BITS", help="Keep binary codes; a multiple of 8.")] = None,
    fit_to: Annotated[
        str | None, typer.Option(metavar="DIR", help="Fit to this index's vectors.", show_default="the first's")
    ] = None,
    sample: Annotated[int | None, typer.Option(metavar="N", help="Vectors to fit to.", show_default="20000")] = None,
    rounds: Annotated[int | None, typer.Option(metavar="N", help="Rounds of ITQ.", show_default="50")] = None,
    as_json: JsonOption = False,
) -> None:
    """Write a smaller copy of an index, by PCA or ITQ."""

    given = {name: value for name, value in (("sample", sample), ("rounds", rounds)) if value is not None}
    report = resight.compress(index, out, pca=pca, itq=itq, fit_to=fit_to, progress=True, **given)
    if as_json:
        print(json.dumps(asdict(report)))
        return
    print(
        f"{report.vectors:,} vectors went from {report.dim:,} values to {report.size:,} "
        f"{'bits' if report.binary else 'values'}, and the index from {size_text(report.bytes_before)} to "
        f"{size_text(report.bytes_after)}."
    )
    print(f"The axes kept hold {report.kept_variance:.1%} of the variance of {report.fitted_rows:,} sampled vectors.")
    print(*report.notes, printable(f"The new index is {report.index}."), sep="\n")
