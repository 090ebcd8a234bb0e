"""Every ordinary folder."""

import errno
import os
import shutil

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from resight.pipeline_lib.corpus.excludes import excluder
from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.store.catalogue import PATH, beneath, count_beneath
from tests.library import Library, counts
from tests.photos import write_photo


def refuse_to_open(monkeypatch, folder):
    """Permissions would not stop the superuser, as whom tests often run."""
    real = os.open

    def guarded(path, *arguments, **options):
        if str(path) == str(folder):
            raise PermissionError(errno.EACCES, "Permission denied")
        return real(path, *arguments, **options)

    monkeypatch.setattr(os, "open", guarded)


def test_odd_names_reach_the_hits_the_tables_and_json(library, cli):
    names = [
        "a b [1] (2).PNG",
        "line\nbreak.png",
        "naïve 写真.Png",
        "-dash/[bold]x.png",
        os.fsdecode(b"caf\xe9/\xff.png"),
    ]
    library.write(*names)
    bad = library.photos / os.fsdecode(b"bad\x1b[2J\n\xfe.jpg")
    bad.write_text("not a photo")
    assert counts(library.ingest()) == {"added": 5, "failed": 1, "described": 5}
    assert library.found() == sorted(names)
    assert counts(library.ingest()) == {"unchanged": 5, "failed": 1}
    assert cli("status", "--index", library.index, "--json").json["failures"][0]["path"] == str(bad)
    listed = cli("status", "--index", library.index, "--failures").out
    assert listed.startswith(f"{library.photos}/bad\\x1b[2J\\n\\xfe.jpg: ") and listed.count("\n") == 1


def test_litter_and_the_index_itself_are_skipped(tmp_path):
    library = Library(tmp_path, index="photos/index")
    library.write("a.png", ".hidden.png", "._a.png", ".cache/b.png", "@eaDir/c.png", "trip/#recycle/d.png")
    library.ingest()
    report = library.ingest()
    assert (counts(report), report.passed_over, library.found()) == ({"unchanged": 1}, {}, ["a.png"])


def test_other_files_are_counted_by_type_apart_from_failures(library):
    library.write("a.png")
    for name in ("a.mp4", "b.MP4", "c.pdf", "notes", "empty.jpg"):
        (library.photos / name).touch()
    os.mkfifo(library.photos / "pipe.jpg")
    report = library.ingest()
    assert report.passed_over == {".mp4": 2, ".pdf": 1, "no extension": 1, ".jpg": 1}
    assert [failure.path for failure in report.failures] == [str(library.photos / "empty.jpg")]


@pytest.mark.parametrize(
    ("pattern", "matches", "others"),
    [
        ("*.tif", ["/p/a.tif", "/p/q/b\n.tif"], ["/p/a.tiff", "/p/a.tif/b.png"]),
        ("raw", ["/p/raw"], ["/p/draw", "/raw/a.png"]),
        ("./2019/raw/", ["/p/2019/raw"], ["/p/2020/raw"]),
        ("**/thumbs/**", ["/p/thumbs/a.png", "/p/q/thumbs/small"], ["/p/thumbs2/a.png"]),
        ("a/**/b.png", ["/p/a/b.png", "/p/a/x/y/b.png"], ["/p/b.png"]),
        ("/p/*.png", ["/p/a.png"], ["/p/q/a.png", "/o/p/a.png"]),
        ("IMG_[0-4]?.png", ["/p/IMG_3x.png"], ["/p/IMG_5x.png", "/p/IMG_3/.png"]),
        ("trip [2019]", ["/p/trip [2019]", "/p/trip 2"], ["/p/trip"]),
        ("[!a]([z-a", ["/p/b([z-a"], ["/p/a([z-a", "/p//([z-a"]),
    ],
)
def test_what_a_pattern_matches(pattern, matches, others):
    assert list(filter(excluder([pattern]), matches + others)) == matches


def test_excludes_are_remembered_until_they_are_taken_back(library):
    library.write("a.png", "b.png", "c.bmp", "private/d.png")
    library.ingest()
    assert counts(library.ingest(exclude=("*.bmp", "private"))) == {"unchanged": 2, "removed": 2}
    assert counts(library.ingest()) == {"unchanged": 2}
    assert counts(library.ingest(unexclude=("private",))) == {"unchanged": 2, "added": 1}
    assert (library.found(), library.status().excludes) == (["a.png", "b.png", "private/d.png"], ["*.bmp"])
    with pytest.raises(UserError, match="no exclude pattern"):
        library.ingest(unexclude=("private",))


def test_links_are_followed_and_each_folder_is_listed_once(library):
    library.write("real/a.png", "../outside/b.png", "../single.png")
    links = {"alias": "real", "out": "../outside", "out2": "../outside", "c.png": "../single.png", "real/up": ".."}
    for name, target in {**links, "dangling.png": "nowhere", "self": "self"}.items():
        (library.photos / name).symlink_to(target)
    assert counts(library.ingest()) == {"added": 3, "described": 3}
    assert library.found() == ["c.png", "out/b.png", "real/a.png"]


def test_a_linked_folder_that_becomes_a_source_has_lost_nothing(library):
    library.write("a.png")
    library.fill(3, "../outside")
    (library.photos / "out").symlink_to("../outside")
    library.ingest()
    library.ingest(library.root / "outside")
    assert counts(library.refresh()) == {"unchanged": 4}
    assert library.found() == ["../outside/00.png", "../outside/01.png", "../outside/02.png", "a.png"]


def test_a_link_to_a_drive_that_is_away_keeps_its_images_until_pruned(library):
    library.write("a.png", "b.png", "../drive/c.png")
    (library.photos / "drive").symlink_to("../drive")
    library.ingest()
    shutil.rmtree(library.root / "drive")
    report = library.ingest()
    assert (counts(report), len(report.unreadable), len(library.found())) == ({"unchanged": 2}, 1, 3)
    assert counts(library.ingest(prune=True)) == {"unchanged": 2, "removed": 1}


def test_an_unreadable_folder_is_reported_and_its_images_stay(library, monkeypatch):
    library.write("a.png", "locked/b.png", "locked/deeper/c.png")
    library.ingest()
    refuse_to_open(monkeypatch, library.photos / "locked")
    report = library.ingest(prune=True)
    assert [(each.path, each.reason) for each in report.unreadable] == [
        (f"{library.photos}/locked", "Permission denied")
    ]
    assert (counts(report), len(library.found())) == ({"unchanged": 1}, 3)
    with pytest.raises(UserError, match="cannot be read"):
        library.ingest(library.photos / "locked")


def test_sources_may_overlap_and_be_single_files(library):
    a, b = library.write("a.png", "trip/b.png")
    single = write_photo(library.root / "single.png", 99)
    (library.root / "link").symlink_to("photos")
    sources = library.photos, b.parent, a, single, single, library.root / "link", f"{library.photos}/trip/../"
    assert counts(library.ingest(*sources)) == {"added": 3, "described": 3}
    assert library.sources() == ["photos", "photos/trip", "single.png"]
    for named, count in (([b.parent], 1), ([a], 1), ([library.photos], 2)):
        assert counts(library.ingest(*named)) == {"unchanged": count}
    assert counts(library.refresh()) == {"unchanged": 3}


def test_a_hidden_folder_that_was_named_stays_until_it_is_excluded(library):
    library.write("a.png", ".kept/b.png")
    library.ingest(library.photos / ".kept")
    assert counts(library.ingest()) == {"added": 1, "unchanged": 1, "described": 1}
    assert counts(library.ingest(exclude=(".kept",))) == {"unchanged": 1, "removed": 1}
    assert (counts(library.refresh()), library.sources()) == ({"unchanged": 1}, ["photos"])


_PATHS = st.lists(st.sampled_from([b"a", b"a0", b"a.", b"\xff", b"b"]), min_size=1, max_size=3).map(b"/".join)


@given(st.lists(_PATHS), st.lists(_PATHS, max_size=4) | st.lists(_PATHS, min_size=17, max_size=30))
def test_paths_in_folders_agree_with_a_plain_loop(paths, folders):
    inside = [[path.startswith(folder + b"/") for folder in folders] for path in paths]
    column = pa.chunked_array([paths], PATH)
    assert beneath(column, folders).tolist() == [any(row) for row in inside]
    assert count_beneath(column, folders).tolist() == [sum(row[n] for row in inside) for n in range(len(folders))]
