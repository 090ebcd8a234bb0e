"""Whatever is done to a folder and its index, in whatever order, the results are those of a fresh build."""

import shutil
import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

import resight
from tests.library import Library, counts
from tests.photos import write_photo

NAMES = st.sampled_from([f"{folder}/{number}.png" for folder in ("a", "b", "b/c") for number in range(4)])
PICKS = st.integers(0, 100)
BROKEN = -1


class History(RuleBasedStateMachine):
    """Plain dictionaries, from a file's name to the seed of its content, are the reference."""

    def __init__(self):
        super().__init__()
        self.library = Library(Path(tempfile.mkdtemp()).resolve())
        self.on_disk, self.indexed, self.removals = {}, {}, set()
        self.hidden = set()  # seeds

    def teardown(self):
        shutil.rmtree(self.library.root)

    def file(self, name):
        return self.library.photos / name

    def pick(self, number, names=None):
        names = sorted(names or self.on_disk)
        return names[number % len(names)]

    @initialize(names=st.sets(NAMES, min_size=4))
    def start(self, names):
        self.library.write("anchor.jpg")  # so that the source is never empty
        self.library.ingest()
        for seed, name in enumerate(sorted(names)):
            self.add_or_edit(name, seed)
        self.ingest(False)

    @rule(name=NAMES, seed=st.integers(BROKEN, 20))
    def add_or_edit(self, name, seed):
        write_photo(self.file(name), max(seed, 0))
        if seed == BROKEN:
            self.file(name).write_text("broken")
        self.on_disk[name] = seed

    @precondition(lambda self: self.on_disk)
    @rule(number=PICKS, to=NAMES, keep=st.booleans())
    def move_or_copy(self, number, to, keep):
        if (name := self.pick(number)) != to:
            self.file(to).parent.mkdir(parents=True, exist_ok=True)
            (shutil.copy2 if keep else shutil.move)(self.file(name), self.file(to))
            self.on_disk[to] = self.on_disk[name] if keep else self.on_disk.pop(name)

    @precondition(lambda self: self.on_disk)
    @rule(number=PICKS)
    def delete(self, number):
        self.file(name := self.pick(number)).unlink()
        del self.on_disk[name]

    @precondition(lambda self: self.indexed)
    @rule(number=PICKS)
    def remove(self, number):
        self.ingest(True)  # or earlier versions of the file, still hidden, would go too
        if self.indexed:
            seed = self.indexed[name := self.pick(number, self.indexed)]
            resight.remove(self.file(name), self.library.index)
            self.removals |= {item for item in self.indexed.items() if item[1] == seed}
            self.indexed = {name: each for name, each in self.indexed.items() if each != seed}
            self.check_paths()

    @precondition(lambda self: self.removals)
    @rule()
    def undo(self):
        resight.remove(self.library.photos, self.library.index, undo=True)
        self.removals.clear()

    @rule(prune=st.booleans())
    def compact(self, prune):
        before = self.library.hits()
        resight.compact(self.library.index, prune=prune)
        self.hidden = set() if prune else self.hidden
        assert self.library.hits() == before
        assert self.library.status().vectors == 5 * (1 + len({*self.indexed.values(), *self.hidden}))

    @rule()
    def relocate(self):
        old = self.library.photos
        self.ingest(False)
        self.library.photos = old.rename(old.with_name(f"{old.name}x"))
        resight.relocate(old, self.library.photos, self.library.index)
        self.check_paths()

    @rule(prune=st.booleans())
    def ingest(self, prune):
        banned_names, banned_seeds = ({removal[part] for removal in self.removals} for part in (0, 1))
        kept_out = {name for name, seed in self.on_disk.items() if name in banned_names or seed in banned_seeds}
        self.removals |= {(name, self.on_disk[name]) for name in kept_out - banned_names}
        now = {name: seed for name, seed in self.on_disk.items() if name not in kept_out and seed != BROKEN}
        new = {name: seed for name, seed in now.items() if self.indexed.get(name) != seed}
        vanished = Counter(seed for name, seed in self.indexed.items() if name not in self.on_disk)
        removed = (vanished - Counter(new.values())).total()
        prune |= 2 * removed > 1 + len(self.indexed)

        report = self.library.ingest(prune=prune)
        assert (report.added + report.moved, report.removed) == (len(new), removed), counts(report)
        moved = sum(seed in vanished for seed in new.values())
        assert moved <= report.moved <= moved + sum(seed in self.hidden for seed in new.values())
        assert (report.unchanged, report.kept_out) == (1 + len(now) - len(new) + len(kept_out), len(kept_out))
        assert report.failed == len(self.on_disk) - len(now) - len(kept_out)
        assert report.described == len({*new.values()} - {*self.indexed.values(), *self.hidden})
        self.hidden = set() if prune else {*self.hidden, *self.indexed.values()} - {*now.values()}
        self.indexed = now
        left_out = {str(self.file(name)) for name in kept_out}
        assert self.library.hits() == [hit for hit in self.library.fresh_hits() if hit.path not in left_out]
        assert resight.verify(self.library.index).sound

    def check_paths(self):
        assert self.library.found() == sorted(["anchor.jpg", *self.indexed])


TestAnyHistory = History.TestCase
TestAnyHistory.settings = settings(max_examples=12, stateful_step_count=25)
