"""Time an ingest with nothing to do beside `find`, an ingest of 200 more images, and opening the index.

    python benchmarks/large_catalogue.py FOLDER [--files 100000 1000000] [--build-only]

Each library is that many real but sparse files, 100 to a folder, with an index that is written straight to the store.
It is kept in FOLDER for the next run. Every figure comes from a new process, with the files' metadata in the cache.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

PER_FOLDER, MORE = 100, 200
RESIGHT = [sys.executable, "-c", "from resight.cli.main import main; main()"]
OPEN = """
import sys, time, pathlib
import resight.pipeline_lib.store.catalogue
from resight.pipeline_lib.store.reader import Reader
started = time.perf_counter()
snapshot = Reader(pathlib.Path(sys.argv[1])).snapshot()
assert all(snapshot.paths(range(0, len(snapshot.eligible), -(-len(snapshot.eligible) // 20))))
print(time.perf_counter() - started)
"""


def build(root: Path, count: int) -> None:
    import numpy as np
    import pyarrow as pa
    from PIL import Image

    from resight.pipeline_lib.corpus.walk import list_images
    from resight.pipeline_lib.describe.recipes import load_recipe
    from resight.pipeline_lib.store.catalogue import OUTCOMES, SHA256, fitted
    from resight.pipeline_lib.store.contents import Contents, encode_rows
    from resight.pipeline_lib.store.ledger import open_ledger
    from resight.pipeline_lib.store.manifest import SHARD_SIZE
    from resight.pipeline_lib.store.shard_writer import write_shard

    random = np.random.default_rng(0)
    (root / "more").mkdir(parents=True)
    for number in range(MORE):
        Image.fromarray(random.integers(0, 256, (48, 64, 3), np.uint8)).save(root / "more" / f"{number}.jpg")
    for number, size in enumerate(random.integers(10**6, 6 * 10**6, count).tolist()):
        folder = f"{root}/photos/{2000 + number // 40_000}/{number // PER_FOLDER:05} a day out"
        if number % PER_FOLDER == 0:
            os.makedirs(folder)
        with open(f"{folder}/IMG_{number:07}.jpg", "wb", buffering=0) as file:
            file.truncate(size)

    files = list_images([f"{root}/photos"], [], (), root / "index").files
    hashes = pa.Array.from_buffers(SHA256, count, [None, pa.py_buffer(random.bytes(32 * count))])
    ids, side = pa.array(np.arange(count)), pa.array(np.full(count, 4000, np.int32))
    taken = pa.array(random.integers(10**12, 2 * 10**12, count), pa.timestamp("ms"))
    columns = {"id": ids, "image": ids, "sha256": hashes, "width": side, "height": side, "taken": taken}
    for name, column in {**columns, "latitude": random.random(count), "longitude": random.random(count)}.items():
        files = files.append_column(name, [column])
    with open_ledger(root / "index", "benchmark", create=True) as ledger:
        recipe = load_recipe("swatch").model_dump(mode="json")
        ledger.manifest = replace(ledger.manifest, recipe=recipe, sources=(f"{root}/photos",))
        ledger.commit()
        shards = []
        for first in range(0, count, SHARD_SIZE):
            vectors = random.standard_normal((min(SHARD_SIZE, count - first), 48), np.float32)
            rows = {**encode_rows(vectors), "box": np.zeros((len(vectors), 4), np.float32)}
            shards.append(write_shard(ledger.index, Contents.of_vectors(first, rows)))
        ledger.add(shards, fitted(files, OUTCOMES))
        ledger.commit()
    (root / "index").rename(root / "built")


def run(*command: object) -> tuple[float, float, bytes]:
    """Seconds, peak megabytes and output."""
    started = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        assert child.stdout
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, command
    return time.perf_counter() - started, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024), output


def measure(root: Path, count: int, repeats: int) -> dict[str, float]:
    index, photos = root / "index", root / "photos"
    for leftover in (index, photos / "more"):
        shutil.rmtree(leftover, ignore_errors=True)
    shutil.copytree(root / "built", index)
    ingest = [*RESIGHT, "ingest", photos, "--index", index, "--json"]
    find = ["find", photos, "-type", "f", "-fprintf", os.devnull, "%p %s %T@ %C@\\n"]
    run(*find)
    finds, idles = zip(*((run(*find), run(*ingest)) for _ in range(repeats)), strict=True)
    assert json.loads(idles[0][2])["unchanged"] == count
    opening = statistics.median(float(run(sys.executable, "-c", OPEN, index)[2]) for _ in range(repeats))
    shutil.copytree(root / "more", photos / "more")
    seconds, megabytes, output = run(*ingest)
    assert json.loads(output)["added"] == MORE
    return {
        "find s": statistics.median(each[0] for each in finds),
        "nothing to do s": statistics.median(each[0] for each in idles),
        "nothing to do MB": idles[0][1],
        "200 more s": seconds,
        "200 more MB": megabytes,
        "open s": opening,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--files", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--build-only", action="store_true")
    arguments = parser.parse_args()
    counts = [1, *arguments.files]  # the library of one file shows the cost of starting up
    if arguments.build_only:
        for count in counts:
            if not (arguments.folder / str(count) / "built").exists():
                shutil.rmtree(arguments.folder / str(count), ignore_errors=True)
                build(arguments.folder / str(count), count)
        return
    # A child's peak memory starts from its parent's, so this process stays small.
    subprocess.run([sys.executable, *sys.argv, "--build-only"], check=True)

    from resight.server.private import PrivateServer

    with PrivateServer() as server:
        server.wait()
        os.environ.update(PREFECT_API_URL=server.url, PREFECT_API_AUTH_STRING=server.credential)
        for count in counts:
            figures = measure(arguments.folder / str(count), count, arguments.repeats)
            print(
                json.dumps({"files": count, **{name: round(value, 3) for name, value in figures.items()}}), flush=True
            )


if __name__ == "__main__":
    main()
