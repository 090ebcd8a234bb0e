"""The Dask graph of an exact search: screen every shard, cut, rescore, merge."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask.local
import dask.threaded
import numpy as np
from dask.system import CPU_COUNT
from numpy.typing import NDArray

from resight.pipeline_lib.search.kernels import CANDIDATE
from resight.pipeline_lib.search.merge import Ranking, merge
from resight.pipeline_lib.search.probes import Probes
from resight.pipeline_lib.search.scan import Scan, cut, rescore, screen, share_out
from resight.pipeline_lib.store.manifest import Manifest
from resight.pipeline_lib.store.reader import Snapshot

_PART_WORK = 1 << 24  # bytes times probes: less than this is not worth a task of its own
_FAN_IN = 16  # parts whose candidates are cut together, so that memory does not grow with the index
_RESULTS_AT_ONCE = 1 << 20


def queries_at_once(manifest: Manifest, k: int | None) -> int:
    """How many queries may share one scan, with their candidates in bounded memory."""
    images = max(1, sum(shard.images for shard in manifest.shards))
    return max(1, min(1024, _RESULTS_AT_ONCE // min(k or images, images)))


def scan_index(
    snapshot: Snapshot,
    probes: Probes,
    k: int | None,
    min_score: float | None = None,
    eligible: NDArray[np.bool_] | None = None,
    workers: int | None = None,
) -> list[Ranking]:
    """Each query's `k` best images that reach `min_score`: the same as brute force over the stored vectors.

    `eligible` says by image id which ones count, in place of all those that a file still shows.
    """
    workers = workers or CPU_COUNT
    least = float(np.float32(-np.inf if min_score is None else np.clip(min_score, -2, 2)))
    scan = Scan(snapshot.shards, probes, k, least, snapshot.eligible if eligible is None else eligible)
    if not scan.shards:
        return merge(scan, np.empty(0, CANDIDATE))
    graph: dict[Any, Any] = {}

    def add(step: Callable[..., Any], *inputs: Any, **settings: Any) -> tuple[str, int]:
        key = (step.__name__, len(graph))
        graph[key] = (partial(step, scan, **settings), *inputs)
        return key

    work = [shard.vectors * probes.exact.shape[2] * len(probes.weights) for shard in snapshot.manifest.shards]
    most = min(workers, -(-8 * workers // len(work)))
    groups = []
    for number, amount in enumerate(work):
        parts = max(1, min(most, amount // _PART_WORK))
        groups += [add(screen, number=number, part=part, parts=parts) for part in range(parts)]
    while len(groups) > _FAN_IN:
        groups = [add(cut, *groups[first : first + _FAN_IN]) for first in range(0, len(groups), _FAN_IN)]
    # Rescoring a few images is over before a second thread has started.
    parts = max(1, min(workers, probes.queries * (k or 1000) // 1000))
    for leaders in (True, False) if k and not snapshot.manifest.binary else (False,):
        shares = add(share_out, *groups, leaders=leaders)
        groups = [add(rescore, shares, part=part, parts=parts) for part in range(parts)]
    result = add(merge, *groups)
    if workers == 1 or sum(work) < 2 * _PART_WORK:
        return dask.local.get_sync(graph, result)
    return dask.threaded.get(graph, result, num_workers=workers)
