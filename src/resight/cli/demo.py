"""`resight demo`."""

import hashlib
import os
import shlex
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from resight.cli.ingest import ingest
from resight.cli.options import DeviceOption
from resight.cli.search import search
from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.report.text import printable

if TYPE_CHECKING:
    from resight.pipeline_lib.records import Box

_OUT = "resight-demo"
# Photos that scikit-image ships. The two of the motorcycle were taken side by side.
_SAMPLES = (
    *("astronaut.png", "brick.png", "camera.png", "chelsea.png", "clock_motion.png", "coffee.png", "coins.png"),
    *("grass.png", "hubble_deep_field.jpg", "moon.png", "motorcycle_left.png", "motorcycle_right.png", "rocket.jpg"),
)
_QUERY, _BOX = "motorcycle_left.png", (310, 160, 490, 370)  # the tank and the engine


def demo(
    photos: Annotated[
        str | None, typer.Argument(metavar="[PHOTOS]", help="A folder of your own.", show_default="sample photos")
    ] = None,
    device: DeviceOption = "auto",
) -> None:
    """Index some photos, search them and draw the hits, in ./resight-demo."""
    if photos is None:
        folder = _samples()
        sources, index = [str(folder / name) for name in _SAMPLES], f"{_OUT}/samples"
    else:
        sources = [photos]
        index = f"{_OUT}/photos-{hashlib.sha256(os.fsencode(os.path.realpath(photos))).hexdigest()[:8]}"
    ingest(index, sources, exclude=[_OUT], device=device)
    image, box = (str(folder / _QUERY), _BOX) if photos is None else _middle_of_first(Path(index))
    corners, sheet = ",".join(f"{value:.0f}" for value in box), f"{_OUT}/hits.png"
    command = ["resight", "search", image, "--box", corners, "--index", index, "-k", "5", "--sheet", sheet]
    print(f"\n$ {printable(shlex.join(command))}", flush=True)
    search(index, [image], boxes=[corners], k=5, sheet=Path(sheet), device=device)


def _samples() -> Path:
    package = find_spec("skimage")
    if package is None or package.origin is None:
        raise UserError("The sample photos come with scikit-image; run `pip install scikit-image`, or name a folder.")
    return Path(package.origin).with_name("data")


def _middle_of_first(index: Path) -> "tuple[str, Box]":
    from resight.pipeline_lib.corpus.decode import load_picture
    from resight.pipeline_lib.store.reader import Reader

    snapshot = Reader(index).snapshot()
    if snapshot.eligible is None or not snapshot.eligible.any():
        raise UserError("None of those photos could be read; name another folder.")
    path = snapshot.paths([int(snapshot.eligible.argmax())])[0][0]
    picture = load_picture(path, pixels=64 * 64)
    left, top = picture.width // 4, picture.height // 4
    return path, (left, top, picture.width - left, picture.height - top)
