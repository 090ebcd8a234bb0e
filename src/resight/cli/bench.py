"""`resight bench`: the papers' experiments."""

import json
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

import resight
from resight.cli.evaluate import LayoutOption
from resight.cli.options import DeviceOption, JsonOption, ProposerOption, WorkersOption
from resight.cli.scale import scale
from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.report.text import printable

if TYPE_CHECKING:
    from resight.pipeline_lib.experiments.output import Finding

app = typer.Typer(help="Run the papers' experiments, or the scaling benchmark.", rich_markup_mode=None)
app.command()(scale)

_EXPERIMENTS = (
    "descriptors, k, threshold, stride, proposals, proposers, readings, pooling, pooled-proposals, compression, "
    "invariance, fast-path, finetuning"
)


def _option(metavar: str, text: str, default: str | bool = True) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=default)


@app.command()
def papers(
    datasets: Annotated[list[str], typer.Argument(metavar="DATASET...", help="In any layout that `evaluate` reads.")],
    experiments: Annotated[str | None, _option("A,B,...", f"Some of: {_EXPERIMENTS}.", "all")] = None,
    sample: Annotated[int | None, _option("N", "Use a fixed sample of this many images of each set.", "all")] = None,
    out: Annotated[str, _option("DIR", "Folder for each experiment's JSON and plot.")] = "bench-papers",
    cache: Annotated[str | None, _option("DIR", "Folder of descriptors that runs share.", "OUT/cache")] = None,
    layout: LayoutOption = None,
    proposer: ProposerOption = None,
    colour_recipe: Annotated[str, _option("NAME|FILE", "What the colour paper's experiments vary.")] = "ne-c",
    pooling_recipe: Annotated[str, _option("NAME|FILE", "What the pooling paper's experiments vary.")] = "object-pool",
    descriptors: Annotated[str | None, _option("A,B,...", "The descriptors to compare.", "all five")] = None,
    proposers: Annotated[str | None, _option("A,B,...", "The proposers to compare.", "all")] = None,
    sizes: Annotated[str | None, _option("N,N,...", "PCA values and ITQ bits.", "32,64,...,4096")] = None,
    fit_on: Annotated[list[str] | None, _option("DATASET", "A set to fit PCA and ITQ to.", "the others given")] = None,
    fit_regions: Annotated[int, _option("N", "How many region descriptors to fit to.")] = 10_000,
    rounds: Annotated[int, _option("N", "Rounds of ITQ.")] = 50,
    train_on: Annotated[str | None, _option("DATASET", "A set to fine-tune on.", "the one tested")] = None,
    patches: Annotated[int, _option("N", "How many patches to fine-tune on.")] = 100_000,
    device: DeviceOption = "auto",
    workers: WorkersOption = None,
    as_json: JsonOption = False,
) -> None:
    """Redraw both papers' experiments. A stopped run goes on from its cache.

    All of them on a whole set take many hours without a GPU, so start with --sample and --experiments.
    """
    chosen: dict[str, Any] = {
        name: text.replace(",", " ").split()
        for name, text in {"experiments": experiments, "descriptors": descriptors, "proposers": proposers}.items()
        if text is not None
    }
    if sizes is not None:
        try:
            chosen["sizes"] = [int(part) for part in sizes.replace(",", " ").split()]
        except ValueError:
            raise UserError(f"--sizes {sizes} is not a list of whole numbers; give one such as 32,256,2048.") from None

    def show(finding: "Finding") -> None:
        print(json.dumps(finding.as_json()) if as_json else f"{finding}\n", flush=True)

    resight.bench_papers(
        datasets,
        out,
        layout=layout,
        colour_recipe=colour_recipe,
        pooling_recipe=pooling_recipe,
        proposer=proposer,
        fit_on=fit_on or (),
        train_on=train_on,
        cache=cache,
        progress=True,
        on_finding=show,
        sample=sample,
        fit_regions=fit_regions,
        rounds=rounds,
        patches=patches,
        device=device,
        workers=workers,
        **chosen,
    )
    print(printable(f"The JSON and plots are in {out}."), file=sys.stderr)
