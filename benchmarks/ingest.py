"""Ingest from a cold process, start-up included, beside a torch DataLoader loop at its best settings."""

import os
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from llvmlite import binding

from benchmarks.inputs import RESIGHT, Inputs
from benchmarks.tables import Table
from benchmarks.timing import Cost, command_cost
from resight.pipeline_lib.describe.token_recipe import DINOV2_SMALL
from resight.pipeline_lib.describe.weights import find_weights

TORCH_LOOP = sys.executable, Path(__file__).with_name("torch_loop.py")
CASES = ("quick", 1000, False), ("quick", 1000, True), ("default", 300, False), ("default", 100, True)
IN_BFLOAT16 = CASES[2:]  # where the peer is timed in that precision too
FEW = 20
INTERFACES = {
    "command": "",
    "Python": "import resight, sys; resight.ingest(*sys.argv[1:])",
    "flow": """
import resight, sys
with resight.prefect_server():
    from resight.flows.ingest import IngestRequest, ingest_flow
    ingest_flow(IngestRequest((sys.argv[1],), *sys.argv[2:]))
""",
}


def spare_the_peer_the_hub() -> None:
    """timm would ask the hub for news of its weights at every start."""
    find_weights(DINOV2_SMALL)
    os.environ["HF_HUB_OFFLINE"] = "1"


def run(inputs: Inputs) -> Iterator[Table]:
    spare_the_peer_the_hub()
    has_bfloat16 = binding.get_host_cpu_features().get("avx512bf16")

    def ours(recipe: str, photos: Path, interface: str = "command") -> Cost:
        with inputs.scratch() as index:
            if interface == "command":
                return command_cost(*RESIGHT, "ingest", photos, "--index", index, "--recipe", recipe, "--device", "cpu")
            return command_cost(sys.executable, "-c", INTERFACES[interface], photos, index, recipe)

    @cache
    def best_settings(large: bool, *flags: str) -> str:
        command = *TORCH_LOOP, inputs.photo_folder(inputs.count(100), large), os.devnull, "--tune", *flags
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    def peer(photos: Path, large: bool, *flags: str) -> Cost:
        with inputs.scratch() as out:
            return command_cost(
                *TORCH_LOOP, photos, out / "vectors", "--settings", best_settings(large, *flags), *flags
            )

    def against(cost: Cost, own: Cost) -> str:
        return f"{cost} (**{cost.seconds / own.seconds:.2f}x**)"

    few = inputs.photo_folder(inputs.count(FEW), False)
    ours("default", few)  # compiles the kernels, as the first run after installing does
    table = Table("ingest", ("Recipe", "Photos", "Through", "resight", "torch loop, float32", "torch loop, bfloat16"))
    theirs = peer(few, False)
    for interface in INTERFACES:
        own = ours("quick", few, interface)
        table.add("`quick`", f"{inputs.count(FEW)} of 640 pixels", interface, str(own), against(theirs, own), "")
    for recipe, count, large in CASES:
        photos, flags = inputs.photo_folder(inputs.count(count), large), ("--sift",) * (recipe == "default")
        own, also_halved = ours(recipe, photos), has_bfloat16 and (recipe, count, large) in IN_BFLOAT16
        halved = against(peer(photos, large, *flags, "--bfloat16"), own) if also_halved else ""
        label = f"{inputs.count(count):,} of {'12 megapixels' if large else '640 pixels'}"
        table.add(f"`{recipe}`", label, "command", str(own), against(peer(photos, large, *flags), own), halved)
        print(table.rows[-1], file=sys.stderr, flush=True)
    yield table
