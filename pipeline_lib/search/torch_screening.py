"""The scan's screening step in torch, for GPUs. Its sums are exact integers, so the same bounds hold as on a CPU."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from resight.pipeline_lib.search.candidates import CANDIDATE, join
from resight.pipeline_lib.search.scan import Piece, Scan, cut
from resight.pipeline_lib.store.shard import Shard

_SUMS_AT_ONCE = 1 << 25
_SPARE = 0.25  # of a GPU's memory, which shards leave to the network and to the sums
_ROWS = 32  # the integer product takes rows in multiples of this, and columns in multiples of 8


class _Plane(NamedTuple):
    high: Tensor  # (rows + _ROWS, padded width) int8
    scale: Tensor
    residual: Tensor


_RESIDENT: WeakKeyDictionary[Shard, _Plane] = WeakKeyDictionary()


def screen_on(scan: Scan, pieces: Sequence[Piece], device: torch.device) -> NDArray:
    """The candidates in the shards whose beginnings are among the pieces."""
    sieve, found = scan.probes.sieve, np.empty(0, CANDIDATE)
    values = torch.from_numpy(sieve.coarse.view(np.int16)).to(device).flatten(0, 1)
    # A 16-bit value is 256 * its high byte + (its low byte - 128) + 128, so three products of bytes give its sums.
    factor = torch.cat([values >> 8, (values & 255) - 128, torch.ones_like(values[:1])]).to(torch.int8)
    factor, terms = pad(factor, (0, 0, 0, -len(factor) % 8)), torch.from_numpy(sieve.terms).to(device)
    owners = torch.from_numpy(np.repeat(np.arange(scan.probes.queries), np.diff(sieve.starts))).to(device)
    for number in (number for number, start, _ in pieces if start == 0):
        shard = scan.shards[number]
        plane, starts = _plane(shard, factor.shape[1], device), shard.array("row_start").astype(np.int64)
        eligible = np.ones(len(starts) - 1, bool) if scan.eligible is None else scan.eligible[shard.array("id")]
        marks = np.arange(0, starts[-1], max(1, _SUMS_AT_ONCE // len(factor)))
        for first, stop in pairwise(np.union1d(starts.searchsorted(marks), [len(eligible)]).tolist()):
            bounds = _bound_images(plane, starts[first : stop + 1], factor, terms)
            lower, upper = _greatest(bounds, owners, scan.probes.queries, dim=2)
            wanted = torch.from_numpy(eligible[first:stop]).to(device)[:, None]
            admitted = wanted & (upper >= scan.least)
            if scan.k < stop - first:
                admitted &= upper >= lower.masked_fill(~wanted, -torch.inf).topk(scan.k, dim=0).values[-1]
            images, queries = admitted.nonzero().cpu().numpy().T
            new = np.zeros(len(images), CANDIDATE)
            new["query"], new["shard"], new["image"], new["row"] = queries, number, first + images, -1
            new["lower"], new["upper"] = lower[admitted].cpu().numpy(), upper[admitted].cpu().numpy()
            found = cut(scan, join((found, new)))
    return found


def _plane(shard: Shard, width: int, device: torch.device) -> _Plane:
    """A shard on the device. It stays there for as long as it is part of an open index, if there is room."""
    plane = _RESIDENT.get(shard)
    if plane is None or plane.high.device != device:
        unkept = Shard(shard.file)
        high, scale, residual = (torch.from_numpy(unkept.array(name)).to(device) for name in _Plane._fields)
        plane = _Plane(pad(high, (0, width - high.shape[1], 0, _ROWS)), scale, residual)
        free, total = torch.cuda.mem_get_info(device) if device.type == "cuda" else (1, 1)
        if free > _SPARE * total:
            _RESIDENT[shard] = plane
    return plane


def _bound_images(plane: _Plane, starts: NDArray[np.int64], factor: Tensor, terms: Tensor) -> Tensor:
    """(2, images, probes): the lower and the upper bound of each probe's score."""
    top, end, device = int(starts[0]), int(starts[-1]), factor.device
    count, heads = terms.shape[0] * terms.shape[1], terms.shape[1] - 1
    parts = torch._int_mm(plane.high[top : end + (top - end) % _ROWS], factor.T)[: end - top].long()
    sums = 256 * parts[:, :count] + parts[:, count : 2 * count] + 128 * parts[:, 2 * count, None]
    product = terms[..., 0] * sums.float().unflatten(1, terms.shape[:2])
    u, v = plane.scale[top:end, None, None], plane.residual[top:end, None, None]
    bounds = torch.stack([(product + terms[..., t]) * u + terms[..., t + 1] * v + terms[..., t + 2] for t in (1, 4)])
    firsts = torch.from_numpy(starts[:-1] - top).to(device)
    whole = sum(bounds[:, firsts + head, :, head] for head in range(heads))
    regions = bounds[..., heads]
    for head in range(heads):
        regions[:, firsts + head] = -torch.inf
    images = torch.from_numpy(np.repeat(np.arange(len(firsts)), np.diff(starts))).to(device)
    return whole + _greatest(regions, images, len(firsts), dim=1)


def _greatest(bounds: Tensor, groups: Tensor, count: int, dim: int) -> Tensor:
    """The greatest of each group along one axis."""
    if count == bounds.shape[dim]:
        return bounds
    bounds = bounds.movedim(dim, -1)
    greatest = bounds.new_full((*bounds.shape[:-1], count), -torch.inf)
    return greatest.scatter_reduce_(-1, groups.expand_as(bounds), bounds, "amax").movedim(-1, dim)
