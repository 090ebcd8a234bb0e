import shutil

import pytest

import resight
from resight.pipeline_lib.describe.recipes import differences, load_recipe
from tests.pipeline_lib.describe.tiny_networks import write_tiny_convnet
from tests.pipeline_lib.fit.weaves import write_weaves

pytestmark = pytest.mark.usefixtures("prefect")


@pytest.fixture(autouse=True)
def workbench(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tiny_convnet(tmp_path / "tiny.safetensors", "alexnet")
    (tmp_path / "tiny.toml").write_text(
        'extends = "object-pool"\nnetwork = "alexnet"\nweights = "tiny.safetensors"\nproposer = "whole"'
    )
    write_weaves(tmp_path / "train", classes=3, images=3)


def test_the_weights_come_with_a_recipe_file_and_both_commands_say_what_overlaps(cli, tmp_path):
    write_weaves(tmp_path / "test", classes=2, images=2, seed=1)
    shutil.copy("train/weave0/0.png", "test/weave0/copy.png")
    for number in (1, 2):
        (tmp_path / f"train/weave2/{number}.png").unlink()
    command = "finetune", "train", "--out", "out", "--recipe", "tiny.toml", "--patches", 12, "--batch-size", 4
    outcome = cli(*command, "--test", "test", "--json")
    assert (outcome.json["classes"], outcome.json["steps"], outcome.json["resumed_at"]) == (2, 3, 0)
    assert "weave2" in outcome.err
    assert f"1 of the 5 images of {tmp_path / 'test'} are training images" in outcome.err
    assert cli(*command, "--json").json["resumed_at"] == 3

    shutil.move("out", "moved")
    tuned = load_recipe("moved/recipe.toml")
    assert (tuned.name, tuned.weights) == ("tiny-tuned", str(tmp_path / "moved/weights.safetensors"))
    assert differences(tuned, load_recipe("tiny.toml")) == []
    assert resight.evaluate("test", recipe="moved/recipe.toml", workers=1).notes[0].startswith("1 of the 5 images")


def test_mistakes_are_refused_in_a_sentence(cli, tmp_path):
    assert cli("finetune", "train", "--out", "out", "--recipe", "swatch").refused("no network")
    assert cli("finetune", "train", "--out", "out", "--early-rate", -1).refused("--early-rate")
    assert cli("finetune", "train", "--out", "out", "--patches", 0).refused("--patches")
    assert cli("finetune", "train", "--out", "out", "--test", "nowhere").refused("nowhere")
    assert not (tmp_path / "out").exists()
    shutil.copy("tiny.toml", "recipe.toml")
    assert cli("finetune", "train", "--out", ".", "--recipe", "recipe.toml").refused("recipe.toml", "new folder")
