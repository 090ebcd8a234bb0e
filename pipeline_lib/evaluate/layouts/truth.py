"""Our own layout: `truth.json`, with the images in `images/` beside it or else in its own folder."""

import json
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError, ValidationInfo

from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.evaluate.dataset import ONLY_SETUP, DataSet, Relevance, Topic, name_some, refuse_missing
from resight.pipeline_lib.evaluate.files import Listing, clean_name, composed, parse_box, read_text


def _as_listed(name: str, info: ValidationInfo) -> str:
    name = clean_name(name)
    return (info.context or {}).get(composed(name), name)


Name = Annotated[str, AfterValidator(_as_listed)]


class _Query(BaseModel):
    model_config = ConfigDict(extra="allow")

    image: Name
    box: list[float] | None = None
    positives: list[Name]
    ignore: Annotated[list[Name], BeforeValidator(lambda value: [] if value is None else value)] = []
    name: str | None = None


class _Truth(BaseModel):
    model_config = ConfigDict(extra="allow")

    queries: list[_Query]
    boxes: dict[Name, list[list[float]]] | None = None


def matches(listing: Listing) -> bool:
    return "truth.json" in listing.others


def read(listing: Listing, name: str = "truth.json") -> DataSet:
    file = listing.folder / name
    root, images = listing.folder, listing.images
    if (root / "images").is_dir():
        root = root / "images"
        images = tuple(image.removeprefix("images/") for image in images if image.startswith("images/"))
    truth, ranked = _parse(file, images), set(images)
    answers = {image for query in truth.queries for image in (*query.positives, *query.ignore)}
    # A query may lie outside the ranked images, and then it does no harm in its own `ignore`.
    outside = {query.image for query in truth.queries if query.image not in ranked and (root / query.image).is_file()}
    refuse_missing(root, (answers | {query.image for query in truth.queries}) - ranked - outside)

    topics = tuple(
        Topic(
            query.name or query.image,
            query.image,
            parse_box(query.box, f"The query {query.image} in {file}") if query.box else None,
            {ONLY_SETUP: Relevance(frozenset(query.positives) - outside, frozenset(query.ignore) - outside)},
        )
        for query in truth.queries
    )
    boxes = {
        image: tuple(parse_box(box, f"The image {image} in {file}") for box in found)
        for image, found in (truth.boxes or {}).items()
        if found
    }
    refuse_missing(root, boxes.keys() - ranked - outside)
    return DataSet(root, images, topics, boxes=boxes, notes=_doubts(truth, file, ranked))


def _parse(file: Path, images: tuple[str, ...]) -> _Truth:
    try:
        return _Truth.model_validate(json.loads(read_text(file)), context={composed(name): name for name in images})
    except json.JSONDecodeError as error:
        raise UserError(f"{file} is not JSON at line {error.lineno} ({error.msg}); correct it.") from None
    except ValidationError as error:
        fault = error.errors()[0]
        place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"]).lstrip(".")
        reason = "input should be an object" if fault["type"] == "model_type" else fault["msg"].lower()
        raise UserError(
            f"{file} is wrong at {place or 'its top level'} ({reason}); give it the form "
            '{"queries": [{"image": NAME, "box": [x1, y1, x2, y2] or null, "positives": [NAME], "ignore": [NAME]}]}.'
        ) from None


def _doubts(truth: _Truth, file: Path, ranked: set[str]) -> tuple[str, ...]:
    """What is allowed, but more often a slip than meant."""
    notes = []
    if unknown := {key for part in (truth, *truth.queries) for key in part.model_extra or ()}:
        notes.append(f"These keys of {file.name} mean nothing here and were skipped: {name_some(unknown)}.")
    unjudged = [
        query.image
        for query in truth.queries
        if query.image in ranked and query.image not in query.positives and query.image not in query.ignore
    ]
    if unjudged:
        notes.append(
            f'These queries count as wrong answers to themselves unless put in "ignore": {name_some(unjudged)}.'
        )
    return tuple(notes)
