"""Kill ingest, remove and compact at random moments, and check what the next run makes of it.

    python benchmarks/sigkill.py [--runs 100]

Each run forks the real command from a process that has imported everything, against one shared Prefect server. The
moment is drawn evenly from the command's first change to the index to its end; a run that ends first does not count.
"""

import argparse
import json
import os
import shutil
import signal
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import resight
from resight.pipeline_lib.store.disk import list_files
from resight.pipeline_lib.store.manifest import LOCK, find_manifest, read_manifest
from resight.server.private import PrivateServer

BATCH, IMAGES = 4, 60
OPTIONS: dict[str, Any] = {"recipe": "swatch", "batch_size": BATCH, "shard_size": 50, "workers": 1, "progress": False}


def in_fork(work: Callable[[], object], index: Path, kill_after: float | None = None) -> tuple[Any, float]:
    """What the work returned, or None if it was killed, and for how long it ran after it had locked the index."""
    with tempfile.TemporaryFile("w+") as answer:
        if (child := os.fork()) == 0:
            try:
                json.dump(work(), answer)
                answer.flush()
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        locked = None
        while not (ended := os.waitpid(child, os.WNOHANG))[0]:
            locked = locked or ((index / LOCK).exists() and time.monotonic())
            if locked and kill_after is not None and time.monotonic() - locked >= kill_after:
                os.kill(child, signal.SIGKILL)
            time.sleep(0.002)
        assert not os.WIFEXITED(ended[1]) or ended[1] == 0, "the work failed"
        answer.seek(0)
        return json.load(answer) if ended[1] == 0 else None, time.monotonic() - locked if locked else 0


def hits(index: Path) -> list[Any]:
    example = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
    return [(hit.path, hit.score, hit.box) for hit in resight.open(index, workers=1).search(example, k=1000)]


def write_photos(folder: Path, seeds: range) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        pixels = np.random.default_rng(seed).integers(0, 256, (48, 64, 3), np.uint8)
        Image.fromarray(pixels).save(folder / f"{seed % 1000:03}.png")


class Trials:
    """A library that has changed since its index was made, and each command's state before and results after."""

    def __init__(self, root: Path) -> None:
        self.root, self.photos, self.index, self.log = root, root / "photos", root / "index", root / "described"
        write_photos(self.photos / "old", range(IMAGES))
        self.do("update")
        shutil.copytree(self.index, root / "update")
        write_photos(self.photos / "new", range(100, 130))
        write_photos(self.photos / "old", range(1000, 1006))  # edits
        for file in sorted((self.photos / "old").iterdir())[10::5]:
            file.unlink()
        (self.photos / "old" / "011.png").rename(self.photos / "moved.png")
        self.taken = sorted(self.photos.rglob("*.png"))[::3]
        self.do("update")
        for command in ("remove", "compact"):
            shutil.copytree(self.index, root / command)
        self.seconds, self.work = {}, {}
        for command in ("update", "remove", "compact", "first"):
            self.restore(command)
            self.work[command], self.seconds[command] = self.do(command)
        self.clean = hits(self.index)

    def restore(self, command: str) -> None:
        shutil.rmtree(self.index, ignore_errors=True)
        self.log.write_bytes(b"")
        if command != "first":
            shutil.copytree(self.root / command, self.index)

    def do(self, command: str, kill_after: float | None = None) -> tuple[int | None, float]:
        """How many images it described, or None if it was killed, and its seconds."""

        def work() -> int:
            if command == "remove":
                resight.remove(self.taken, self.index)
            elif command == "compact":
                resight.compact(self.index, prune=True)
            else:
                count_descriptions(self.log)
                return resight.ingest(self.photos, self.index, **OPTIONS).described
            return 0

        return in_fork(work, self.index, kill_after)

    def check_after_kill(self, command: str) -> int:
        """Returns how many images were described twice."""
        if command != "first" or find_manifest(self.index):
            hits(self.index)
            assert resight.verify(self.index).sound
        self.do(command)
        taken = set(map(str, self.taken if command == "remove" else ()))
        assert hits(self.index) == [hit for hit in self.clean if hit[0] not in taken]
        assert resight.verify(self.index).sound
        assert list_files(self.index) == sorted(file.name for file in read_manifest(self.index).live)
        again = self.log.stat().st_size - self.work[command]
        assert 0 <= again <= 2 * BATCH, again
        return again


def count_descriptions(log: Path) -> None:
    """Add a byte to the log for each image that goes through the recipe."""
    from resight.pipeline_lib.describe.swatch import _SwatchDescriber

    describe, descriptor = _SwatchDescriber.describe, os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    _SwatchDescriber.describe = lambda *given: os.write(descriptor, b".") and describe(*given)  # type: ignore


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=100)
    runs, random = parser.parse_args().runs, np.random.default_rng(0)
    with PrivateServer() as server, tempfile.TemporaryDirectory() as folder:
        server.wait()
        os.environ.update(PREFECT_API_URL=server.url, PREFECT_API_AUTH_STRING=server.credential)
        os.environ["RESIGHT_COMMIT_SECONDS"] = "0.02"
        import resight.flows.ingest
        import resight.server.connection

        resight.import_vectors(np.eye(2), Path(folder) / "warm-up")  # loads the compiled kernels
        trials, killed, again = Trials(Path(folder).resolve()), Counter[str](), []
        while killed.total() < runs:
            command = ("first", "update", "update", "remove", "compact")[killed.total() % 5]
            trials.restore(command)
            described, seconds = trials.do(command, random.random() * trials.seconds[command])
            if described is None:
                killed[command] += 1
                again.append(trials.check_after_kill(command))
            else:
                trials.seconds[command] = seconds
    print(f"{runs} kills {dict(killed)}: the index opened, and after the next run gave a clean build's results.")
    print(f"Images described twice, by number of runs: {dict(sorted(Counter(again).items()))}; a batch is {BATCH}.")


if __name__ == "__main__":
    main()
