"""The named recipes, and recipe files."""

import os
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from resight.pipeline_lib.describe import crop_recipe, swatch, token_recipe
from resight.pipeline_lib.describe.recipe import Recipe
from resight.pipeline_lib.errors import UserError

RECIPES: dict[str, Recipe] = {**token_recipe.RECIPES, **crop_recipe.RECIPES, **swatch.RECIPES}
_METHODS = {recipe.method: type(recipe) for recipe in RECIPES.values()}

RecipeLike = str | os.PathLike[str] | Recipe


def load_recipe(recipe: RecipeLike, **overrides: Any) -> Recipe:
    """A recipe by name or from a TOML file, with some fields changed. Overrides that are None are left out."""
    if not isinstance(recipe, str | os.PathLike | Recipe):
        raise UserError(f"The recipe {recipe!r} is not a name or a file; choose one of {', '.join(RECIPES)}.")
    if not isinstance(recipe, Recipe):
        name = os.fspath(recipe)
        recipe = RECIPES[name] if name in RECIPES else _read_file(Path(name))
    changes = {field: value for field, value in overrides.items() if value is not None}
    return _changed(recipe, changes, f"The recipe {recipe.name}")


def stored_recipe(fields: dict[str, Any]) -> Recipe:
    """The recipe that a manifest holds."""
    try:
        return _METHODS[fields["method"]].model_validate(fields)
    except (KeyError, ValidationError):
        raise UserError(f"The index's recipe {fields['name']} is from a newer resight; upgrade resight.") from None


def differences(first: Recipe, second: Recipe) -> list[str]:
    """The fields in which two recipes give different vectors. Weights are compared by fingerprint, not by path."""
    ours, theirs = first.model_dump(), second.model_dump()
    cosmetic = ("name", "min_score", "weights")
    return [field for field in ours if ours[field] != theirs.get(field) and not field.endswith(cosmetic)]


def _read_file(file: Path) -> Recipe:
    if not os.path.exists(file) or file.is_dir():
        raise UserError(f"There is no recipe {str(file)!r}; choose one of {', '.join(RECIPES)}, or a recipe file.")
    try:
        fields = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UserError(f"The recipe file {file} cannot be read ({error}); write it as TOML, in UTF-8.") from None
    extends = fields.pop("extends", None)
    if not isinstance(extends, str) or extends not in RECIPES:
        raise UserError(f'The recipe file {file} needs a line extends = "NAME", with one of {", ".join(RECIPES)}.')
    for field, value in fields.items():
        if field.endswith("weights") and isinstance(value, str):
            fields[field] = os.path.abspath(file.parent / os.path.expanduser(value))
    return _changed(RECIPES[extends], {"name": file.stem, **fields}, f"The recipe file {file}")


def _changed(recipe: Recipe, changes: dict[str, Any], subject: str) -> Recipe:
    valid = [field for field in type(recipe).model_fields if field != "method"]
    for field in changes:
        if field not in valid:
            raise UserError(f"{subject} can have no field {field!r}; its fields are {', '.join(valid)}.")
    try:
        return type(recipe).model_validate({**recipe.model_dump(), **changes})
    except ValidationError as error:
        raise UserError(f"{subject} {_fault(error)}.") from None


def _fault(error: ValidationError) -> str:
    """What is wrong with the first bad field. One that takes several types has an error for each."""
    first = error.errors()[0]
    field = first["loc"][:1]
    reasons = [each["msg"] for each in error.errors() if each["loc"][:1] == field]
    reason = " or ".join(reasons).replace("Value error, ", "").replace(" or Input should be ", " or ")
    subject = f"cannot have {field[0]} = {first['input']!r}" if field else "is not valid"
    return f"{subject}: {reason.replace('Input should', 'it should')}"
