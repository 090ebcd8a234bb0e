"""`ingest`, `search` and `demo`, from the command line and from Python."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import resight
from tests.photos import write_photo, write_photos


@pytest.fixture(scope="module")
def place(prefect, tmp_path_factory):
    """30 photos, with one unreadable file among them, in an index."""
    folder = tmp_path_factory.mktemp("commands")
    write_photos(folder / "photos", 30)
    (folder / "photos" / "0004b.jpg").write_text("not an image")
    report = resight.ingest(folder / "photos", folder / "index", "swatch", batch_size=7, shard_size=40)
    assert (report.added, [failure.path[-9:] for failure in report.failures]) == (30, ["0004b.jpg"])
    return folder


@pytest.fixture(autouse=True)
def inside(place, monkeypatch):
    monkeypatch.chdir(place)


def contents(folder):
    return {file: file.is_file() and file.read_bytes() for file in folder.rglob("*")}


def loaded_by(*arguments):
    """The modules that one command line loads."""
    script = "import sys; from resight.cli.main import run; assert run(sys.argv[1:]) == 0; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True)
    return set(done.stdout.splitlines()[-1].split())


def test_every_photo_finds_itself_although_a_file_among_them_failed(place):
    index = resight.open("index")
    for photo in sorted((place / "photos").glob("*.png")):
        (hit,) = index.search(photo, k=1)
        assert (hit.path, hit.box, round(hit.score, 4)) == (str(photo), (0, 0, 64, 48), 1)


def test_a_path_a_pil_image_and_an_array_give_the_same_hits():
    index, image = resight.open("index"), Image.open("photos/0003.png")
    hits = index.search("photos/0003.png", box=(32, 0, 64, 24))
    assert (len(hits), hits[0].box) == (20, (32, 0, 64, 24))
    assert index.search(image, (32, 0, 64, 24)) == index.search(np.asarray(image), [32, 0, 64, 24]) == hits


def test_json_has_one_hit_a_line(place, cli):
    lines = cli("search", "photos/0003.png", "--index", "index", "--box", "0,24,32,48", "-k", 500, "--json").lines
    assert [line["rank"] for line in lines] == list(range(1, 31))
    best = {"query": 0, "rank": 1, "path": str(place / "photos" / "0003.png"), "box": [0, 24, 32, 48]}
    assert {key: lines[0][key] for key in best} == best
    assert lines[0]["score"] == pytest.approx(1)


def test_the_table_shows_whole_paths_and_the_sheet_is_written(place, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("RESIGHT_INDEX", "index")
    outcome = cli("search", "photos/0003.png", "-k", 3, "--sheet", tmp_path / "hits.png")
    header, first, *others = outcome.out.splitlines()
    assert (header.split()[:2], len(others)) == (["rank", "score"], 2)
    assert re.fullmatch(rf" +1 +1\.000 +0,0,64,48 +{re.escape(str(place))}/photos/0003\.png", first)
    assert Image.open(tmp_path / "hits.png").width > 1000


def test_a_minimum_score_without_k_returns_every_match(cli):
    search = "search", "photos/0003.png", "--index", "index", "--json", "--min-score"
    assert [len(cli(*search, *more).lines) for more in ([-1], [0.99], [2], [-1, "-k", 25])] == [30, 1, 0, 25]


def test_a_box_that_overhangs_is_clipped():
    index = resight.open("index")
    assert index.search("photos/0003.png", (32, -10, 900, 24)) == index.search("photos/0003.png", (32, 0, 64, 24))


def test_copies_are_hits_of_their_own_in_the_order_of_their_paths(tmp_path):
    copies = [write_photo(tmp_path / "photos" / name, 1) for name in ("c.png", "a.png", "b.png")]
    resight.ingest(tmp_path / "photos", tmp_path / "index", "swatch")
    index = resight.open(tmp_path / "index")
    assert [hit.path for hit in index.search(copies[0], k=2)] == [str(copies[1]), str(copies[2])]
    _, ids = index.search_vectors(resight.describe(copies[0], "swatch").vectors[2], 2)
    assert index.paths(ids[0]) == [sorted(map(str, copies)), []]


QUERY = "search", "photos/0003.png", "--index", "index"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("ingest", "nowhere", "--index", "new"), ["nowhere", "does not exist"]),
        (("ingest", "photos", "--index", "photos"), ["photos", "holds other things"]),
        (("ingest", "photos", "--index", "photos/0003.png"), ["0003.png", "cannot be an index"]),
        (("ingest", "photos", "--index", "index", "--recipe", "quick"), ["swatch", "quick"]),
        (("ingest", "photos", "--index", "new", "--recipe", "quik"), ["quik", "default, "]),
        (("ingest", "photos", "--index", "new", "--batch-size", 0), ["batch size"]),
        (("ingest", "photos", "--index", "new", "--device", "cuda:99"), ["cuda:99"]),
        (("ingest", "photos", "--index", ""), ["index"]),
        (("ingest", "photos"), ["--index"]),
        (("search", "photos/0003.png", "--index", "nowhere"), ["no index", "nowhere"]),
        (("search", "nowhere.png", "--index", "index"), ["nowhere.png"]),
        (("search", "--index", "index"), ["IMAGE"]),
        ((*QUERY, "--box", "10,10,10,20"), ["10,10,10,20", "empty"]),
        ((*QUERY, "--box", "70,0,90,20"), ["70,0,90,20", "outside"]),
        ((*QUERY, "--box", "1,2,3"), ["four numbers"]),
        ((*QUERY, "-k", 0), ["K is 0"]),
        ((*QUERY, "-k", "many"), ["-k", "integer"]),
        ((*QUERY, "--min-score", "nan"), ["nan"]),
        ((*QUERY, "--sheet", "nowhere/hits.png"), ["nowhere"]),
        (("bench", "scale", "--count", "lots"), ["lots"]),
        (("bench", "scale", "--disk-gb", 0.1, "--out", "new/deeper"), ["100 MB"]),
    ],
)
def test_a_mistake_exits_2_with_one_sentence_and_changes_nothing(place, cli, arguments, words):
    before = contents(place)
    assert cli(*arguments).refused(*words)
    assert contents(place) == before


def test_python_raises_one_type_for_the_same_mistakes():
    index = resight.open("index")
    for mistake in (
        lambda: resight.open("nowhere"),
        lambda: resight.ingest("nowhere", "new"),
        lambda: resight.ingest("photos", "index", "quick"),
        lambda: resight.describe("photos/0004b.jpg"),
        lambda: resight.import_vectors(np.ones((1, 48)), "index"),
        lambda: index.search("photos/0003.png", box=(5, 5, 5, 5)),
        lambda: index.search("photos/0003.png", k=0),
        lambda: index.search(42),
    ):
        with pytest.raises(resight.UserError):
            mistake()


def test_an_index_from_a_newer_release_is_refused(cli, tmp_path):
    resight.import_vectors(np.eye(3), tmp_path)
    manifest = tmp_path / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 2}))
    for command in (("search", "photos/0003.png"), ("ingest", "photos"), ("status",)):
        assert cli(*command, "--index", tmp_path).refused("format 2", "upgrade")


def test_weights_that_cannot_be_fetched_say_how_to_supply_them(place, tmp_path, monkeypatch):
    for name, value in {"HF_HUB_OFFLINE": 1, "HF_HUB_CACHE": tmp_path, "RESIGHT_WEIGHTS": tmp_path}.items():
        monkeypatch.setenv(name, str(value))
    command = sys.executable, "-m", "resight", "ingest", "photos", "--index", "new"
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n"), (place / "new").exists()) == (2, 1, False)
    assert "RESIGHT_WEIGHTS" in done.stderr


def test_help_loads_nothing_heavy():
    assert not loaded_by("--help") & {"numpy", "pyarrow", "dask", "PIL"}


def test_the_demo_finds_the_motorcycle_and_a_search_loads_neither_prefect_nor_torch(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = cli("demo")
    assert re.findall(r"^ +[12] .*/(\w+)\.png$", outcome.out, re.MULTILINE) == ["motorcycle_left", "motorcycle_right"]
    loaded = loaded_by("search", "resight-demo/hits.png", "--index", "resight-demo/samples", "--device", "cpu")
    assert not loaded & {"prefect", "torch", "timm", "h5py", "matplotlib"}


def test_the_demo_takes_a_folder_of_ones_own(cli, tmp_path, monkeypatch):
    photos = write_photos(tmp_path, 2)
    monkeypatch.chdir(tmp_path)
    assert re.search(rf"^ +1 .*{photos[0].name}$", cli("demo", ".").out, re.MULTILINE)
    assert "0 added, 2 unchanged" in cli("demo", ".").out
