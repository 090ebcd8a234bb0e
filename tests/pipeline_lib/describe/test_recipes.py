"""Recipes by name, from a file, and from a manifest."""

import json

import pytest

from resight.pipeline_lib.describe.recipes import RECIPES, differences, load_recipe, stored_recipe
from resight.pipeline_lib.errors import UserError

CLEAN = 'extends = "ne-c"\nproposer = "grid"\nproposals = 50\n'


@pytest.fixture
def load(tmp_path):
    def load(content, **overrides):
        (tmp_path / "mine.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_recipe(tmp_path / "mine.toml", **overrides)

    return load


@pytest.mark.parametrize("name", RECIPES)
def test_named_recipe_comes_back_from_a_manifest_as_it_was(name):
    recipe = load_recipe(name)
    assert recipe.name == name
    assert stored_recipe(json.loads(recipe.model_dump_json())) == recipe


@pytest.mark.parametrize("change", [{"method": "unheard-of"}, {"new_field": 1}])
def test_stored_recipe_that_is_not_understood_asks_for_an_upgrade(change):
    with pytest.raises(UserError, match="upgrade"):
        stored_recipe(RECIPES["quick"].model_dump() | change)


@pytest.mark.parametrize(
    "text", [CLEAN, "\ufeff" + CLEAN, CLEAN.replace("\n", "  # é\r\n"), CLEAN.replace("50", '"50"')]
)
def test_file_changes_only_the_fields_that_it_names(text, load):
    recipe = load(text)
    assert (recipe.name, recipe.proposer, recipe.proposals) == ("mine", "grid", 50)
    assert differences(recipe, RECIPES["ne-c"]) == ["proposer", "proposals"]


def test_override_wins_over_the_file_unless_it_is_none(load):
    assert load(CLEAN, proposer="whole").proposer == "whole"
    assert load(CLEAN, proposer=None).proposer == "grid"


def test_weights_are_found_from_the_file_or_from_home(load, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    recipe = load('extends = "ne-c"\nweights = "nets/a.pt"\nproposer_weights = "~/b.pt"')
    assert (recipe.weights, recipe.proposer_weights) == (str(tmp_path / "nets/a.pt"), "/home/someone/b.pt")


def test_name_threshold_and_place_of_the_weights_make_no_difference(load):
    assert differences(load('extends = "ne-c"\nname = "x"\nmin_score = 0.1\nweights = "a.pt"'), RECIPES["ne-c"]) == []
    assert "method" in differences(RECIPES["ne-c"], RECIPES["quick"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "extends"),
        ('extends = ["quick"]', "extends"),
        ('extends = "quik"', "one of .*quick"),
        ("extends: quick", "line 1.*TOML"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN + "proposal = 5", "no field 'proposal'; its fields are .*proposals"),
        (CLEAN + 'method = "tokens"', "no field 'method'"),
        (CLEAN + "overlap = 50", "overlap = 50: it should be less than or equal to 1"),
        (CLEAN + "min_score = nan", "min_score = nan.*finite"),
        (CLEAN + 'proposer_weights = "a.pt"', "has no weights"),
        (CLEAN.replace("grid", "gird"), "no proposer 'gird'"),
        (CLEAN.replace("50", '"many"'), "proposals = 'many'.*integer.* or 'all'"),
    ],
    ids=range(12),
)
def test_bad_file_is_named_with_its_fault(content, cause, load):
    with pytest.raises(UserError, match=rf"mine\.toml.*{cause}"):
        load(content)


@pytest.mark.parametrize(
    "recipe", ["quik", "", ".", "gone.toml", "a" * 999, "a\0", None, {"extends": "quick"}], ids=range(8)
)
def test_unknown_recipe_lists_the_known_ones(recipe):
    with pytest.raises(UserError, match=r"choose one of .*quick"):
        load_recipe(recipe)


def test_option_that_the_recipe_has_no_use_for_is_refused():
    with pytest.raises(UserError, match="quick can have no field 'proposer'"):
        load_recipe("quick", proposer="grid")
