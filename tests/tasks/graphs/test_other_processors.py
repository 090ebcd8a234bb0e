"""The kernels, compiled for processors with fewer instructions, give the same answers."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from llvmlite import binding

SCRIPT = """
import sys
import numpy as np
import resight
from resight.pipeline_lib.describe.integer import layers
from resight.pipeline_lib.search import screening
from resight.pipeline_lib.search.probes import Probes

rng = np.random.default_rng(0)
vectors = rng.random((3000, 333))
resight.import_vectors(vectors, sys.argv[1], shard_size=1000)
index = resight.open(sys.argv[1])
scores, ids = index.search_vectors(vectors[:9], 50)
fast = index.search_vectors(vectors[:9], 50, fast=True)[1]
codes, bits = rng.integers(0, 256, (24, 75), np.uint8), np.zeros((4, 16), np.int32)
screening._sum_rows(codes[:16], Probes.of_vectors(codes[16:]).sieve, 0, screening.PROBES, bits)
left, ones, product = rng.random((12, 64), np.float32), np.ones(64, np.float32), np.zeros((12, 64), np.float32)
layers.project(left, layers.linear(rng.random((64, 64), np.float32), ones, ones, ones, ones), product)
np.savez(sys.argv[1] + ".npz", scores=scores, ids=ids, fast=fast, bits=bits[:2], product=product)
"""
PROCESSORS = {"baseline": ("generic", "")}
if platform.machine() == "x86_64" and binding.get_host_cpu_features().get("avx512bw"):
    PROCESSORS["avx2"] = "haswell", "+avx2,+fma"


def answers(folder, **environment):
    subprocess.run([sys.executable, "-c", SCRIPT, folder / "index"], env={**os.environ, **environment}, check=True)
    return np.load(folder / "index.npz")


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    return answers(tmp_path_factory.mktemp("native"))


@pytest.mark.parametrize("processor", PROCESSORS)
def test_another_processor_gives_the_same_answers(native, tmp_path, processor):
    name, features = PROCESSORS[processor]
    theirs = answers(tmp_path, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=features)
    for exact in ("scores", "ids", "bits"):
        np.testing.assert_array_equal(theirs[exact], native[exact])
    assert np.mean([np.isin(*pair) for pair in zip(theirs["fast"], native["fast"], strict=True)]) > 0.98
    np.testing.assert_allclose(theirs["product"], native["product"], rtol=1e-4)
