"""Principal component analysis, without whitening."""

from dataclasses import dataclass

import numpy as np
import xxhash
from numpy.typing import NDArray

from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.fit.projection import Projection

_ROWS_AT_ONCE = 4096  # bounds the float64 copy
_NOISE = 1e-10  # a variance this far below the largest is rounding


@dataclass(frozen=True, slots=True, eq=False)
class Components:
    """All the principal axes that a sample determines. One decomposition serves every size."""

    mean: NDArray[np.float32]  # (dim,)
    axes: NDArray[np.float32]  # (dim, count), by falling variance
    variances: NDArray[np.float64]  # (count,)
    rows: int  # in the sample

    @property
    def count(self) -> int:
        return self.axes.shape[1]

    def kept_variance(self, size: int) -> float:
        """The share of the sample's variance that the first `size` axes hold."""
        return float(self.variances[:size].sum() / self.variances.sum())

    def check(self, size: int, *, binary: bool) -> None:
        check_size(size, self.rows, len(self.mean), binary=binary, rank=self.count)


def check_size(size: int, rows: int, dim: int, *, binary: bool, rank: int | None = None) -> None:
    """Refuse more values or bits than `rows` vectors of `dim` values determine. Each bit needs an axis of its own."""
    unit, step = ("bits", 8) if binary else ("components", 1)
    if size < step or size % step:
        raise UserError(f"{size} {unit} is not valid; ask for {'a multiple of 8' if binary else 'one or more'}.")
    most = max(min(dim, rows - 1 if rank is None else rank), 0) // step * step
    if size > most:
        fewer = f"ask for {most} or fewer"
        remedy = fewer if size > dim else f"{fewer}, or fit to more vectors" if most else "fit to more vectors"
        raise UserError(f"{rows:,} vectors of {dim} values allow at most {most} {unit}, not {size}; {remedy}.")


def find_components(vectors: NDArray[np.float32]) -> Components:
    """Decompose a sample (rows, dim). Zero rows stand for nothing, and are left out."""
    vectors = vectors[vectors.any(axis=1)]
    rows, dim = vectors.shape
    most = min(dim, len({xxhash.xxh3_128_digest(row.tobytes()) for row in vectors}) - 1)
    if most < 1:
        return Components(np.zeros(dim, np.float32), np.zeros((dim, 0), np.float32), np.zeros(0), rows)
    mean = vectors.mean(axis=0, dtype=np.float64)
    if rows > dim:
        scatter = np.zeros((dim, dim))
        for start in range(0, rows, _ROWS_AT_ONCE):
            centred = vectors[start : start + _ROWS_AT_ONCE] - mean
            scatter += centred.T @ centred
        energies, axes = _largest_first(scatter, most)
    else:  # the rows' inner products have the same spectrum, in a smaller matrix
        centred = vectors - mean
        energies, mixes = _largest_first(centred @ centred.T, most)
        real = energies > _NOISE * energies[0]
        energies = energies[real]
        axes = centred.T @ mixes[:, real] / np.sqrt(energies)
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])  # LAPACK may give either sign
    return Components(mean.astype(np.float32), axes.astype(np.float32), energies / (rows - 1), rows)


def _largest_first(symmetric: NDArray[np.float64], count: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    values, vectors = np.linalg.eigh(symmetric)
    return values[::-1][:count].clip(min=0), vectors[:, ::-1][:, :count].copy()


def fit_pca(components: Components, size: int) -> Projection:
    """Centre, keep the first `size` axes, and scale to unit length."""
    components.check(size, binary=False)
    return Projection(components.mean, np.ascontiguousarray(components.axes[:, :size]), binary=False)
