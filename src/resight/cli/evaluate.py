"""`resight evaluate`."""

import json
import sys
from typing import Annotated, Any

import typer

import resight
from resight.cli.options import DeviceOption, JsonOption, ProposerOption, WorkersOption
from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.report.text import printable

DataSetArgument = Annotated[str, typer.Argument(metavar="DATASET", help="Its folder, or its file of labels.")]
LayoutOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="truth, revisited, oxford, paris, instre, coil-100, ukbench, holidays or folders.",
        show_default="the first that fits",
    ),
]


def evaluate(
    dataset: DataSetArgument,
    # Not from RESIGHT_INDEX or RESIGHT_RECIPE: a variable set for everyday use must not put test images in that index.
    index: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="An index to use, and to add missing images to.", show_default="temporary"),
    ] = None,
    recipe: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help="What to evaluate.", show_default="the index's, or default")
    ] = None,
    proposer: ProposerOption = None,
    layout: LayoutOption = None,
    distractors: Annotated[
        list[str] | None, typer.Option(metavar="DIR", help="A folder of images that are all wrong answers.")
    ] = None,
    alone: Annotated[bool, typer.Option("--alone", help="Leave out whatever else the index holds.")] = False,
    rankings: Annotated[str | None, typer.Option(metavar="FILE", help="Score another system's hits.")] = None,
    every: Annotated[int, typer.Option(metavar="N", help="Take one query in every N.")] = 1,
    k: Annotated[
        str | None, typer.Option("-k", metavar="K,K,...", help="Where to cut for mP@K.", show_default="the protocol's")
    ] = None,
    min_score: Annotated[
        float | None, typer.Option(metavar="S", help="The threshold of the @threshold figures; mAP ignores it.")
    ] = None,
    rerank: Annotated[str | None, typer.Option(metavar="N|all", help="Images to re-rank, as in search.")] = None,
    expand: Annotated[bool, typer.Option("--expand", help="Search again from the hits.")] = False,
    stride: Annotated[
        int | None, typer.Option(metavar="N", help="Hits in each step of an ne-* expansion.", show_default="3")
    ] = None,
    out: Annotated[str, typer.Option(metavar="DIR", help="Folder for the JSON and the pictures.")] = "evaluation",
    device: DeviceOption = "auto",
    workers: WorkersOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure accuracy on a data set, by its own protocol."""
    from resight.pipeline_lib.report.scores import score_table

    try:
        cuts = [int(part) for part in (k or "").replace(",", " ").split()]
    except ValueError:
        raise UserError(f"-k {k} is not a list of whole numbers; give one such as 20,72.") from None
    depth: Any = int(rerank) if rerank and rerank.isdecimal() else rerank
    evaluation = resight.evaluate(
        dataset,
        index,
        recipe,
        proposer=proposer,
        layout=layout,
        distractors=distractors or (),
        alone=alone,
        rankings=rankings,
        every=every,
        k=cuts,
        min_score=min_score,
        rerank=depth,
        expand=expand,
        stride=stride,
        out=out,
        device=device,
        workers=workers,
        progress=True,
    )
    print(json.dumps(evaluation.as_json(queries=False)) if as_json else score_table(evaluation))
    print(printable(f"Each query's result, the curves and the worst queries are in {out}."), file=sys.stderr)
