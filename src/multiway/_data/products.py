"""Work on a panel of flat samples. Each converts one small tile of it at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from multiway._algebra.arrays import Array, Flags, namespace, on_host, row_blocks, zeros
from multiway._algebra.matmul import matmul
from multiway._data import blocks

_TILE_WIDTH = 2**13
_GRAM_ROWS = 1024


def forward(panel: Array, vectors: Array) -> list[Array]:
    """Return `panel @ vectors.T`, in the precision of the vectors."""
    if _is_one_product(panel, vectors):
        return [matmul(panel, vectors.mT)]
    result = zeros((panel.shape[0], vectors.shape[0]), vectors)
    for rows, columns, tile in _tiles(panel, vectors):
        result[rows, :] += tile @ vectors[:, columns].mT
    return [result]


def adjoint(panel: Array, values: Array) -> Array:
    """Return `values @ panel`, in the precision of the values."""
    if _is_one_product(panel, values):
        return matmul(values, panel)
    result = zeros((values.shape[0], panel.shape[1]), values)
    for rows, columns, tile in _tiles(panel, values):
        result[:, columns] += values[:, rows] @ tile
    return result


def squared_distances(panel: Array, centre: Array) -> list[Array]:
    """Return each sample's squared distance from the centre."""
    result = zeros((panel.shape[0],), centre)
    for rows, columns, tile in _tiles(panel, centre):
        centred = tile - centre[columns]
        result[rows] += namespace(centred).vecdot(centred, centred)
    return [result]


def squared_deviations(panel: Array, weights: Array, centre: Array) -> Array:
    """Return each entry's weighted sum of squares about the centre."""
    result = zeros(centre.shape, centre)
    for rows, columns, tile in _tiles(panel, centre):
        result[columns] += weights[rows] @ (tile - centre[columns]) ** 2
    return result


def gram(panel: Array, weights: Array, centre: Array) -> Array:
    """Return `sum_i w_i (x_i - centre)(x_i - centre)'` for each row of weights."""
    xp, (n_rows, size) = namespace(panel), panel.shape
    result = zeros((weights.shape[0], size, size), centre)
    for rows in row_blocks(n_rows, 1, _GRAM_ROWS):
        centred = xp.astype(panel[rows, :], centre.dtype, copy=False) - centre
        for member in range(weights.shape[0]):
            block = centred * xp.sqrt(weights[member, rows])[:, None]
            result[member, :, :] += matmul(block.mT, block)
    return result


def mapped(linear_map: Callable[..., list[Array]], panel: Array, *arguments: Array) -> list[Array]:
    """Join `linear_map(samples, arguments)` over a few whole samples at a time.

    The work is in the precision of the arguments, if there are any. Results are float64.
    """
    xp, results = namespace(panel), []
    dtype = arguments[0].dtype if arguments else xp.float64
    entries = max(blocks.BLOCK, _tile_entries(panel))
    for rows in row_blocks(panel.shape[0], panel.shape[1], entries):
        parts = linear_map(xp.astype(panel[rows, :], dtype, copy=False), arguments)
        if rows.start == 0:
            results = [
                xp.empty((panel.shape[0], *part.shape[1:]), dtype=xp.float64, device=part.device)
                for part in parts
            ]
        for result, part in zip(results, parts, strict=True):
            result[rows, ...] = xp.astype(part, xp.float64, copy=False)
    return results


def are_finite(panel: Array) -> list[Flags]:
    """Tell of each sample whether all its entries are finite."""
    xp = namespace(panel)
    runs = row_blocks(panel.shape[0], panel.shape[1], _tile_entries(panel))
    return [xp.concat([xp.all(xp.isfinite(panel[rows, :]), axis=1) for rows in runs])]


def _is_one_product(panel: Array, vectors: Array) -> bool:
    # For several vectors, BLAS would first repack a whole panel, which is slower than tiles.
    return bool(panel.dtype == vectors.dtype) and (vectors.shape[0] == 1 or not on_host(panel))


def _tile_entries(panel: Array) -> int:
    return blocks.CACHE if on_host(panel) else blocks.LARGE


def _tiles(panel: Array, like: Array) -> Iterator[tuple[slice, slice, Array]]:
    xp, (n_rows, size) = namespace(panel), panel.shape
    width = min(size, _TILE_WIDTH) if on_host(panel) else size
    for rows in row_blocks(n_rows, width, _tile_entries(panel)):
        for columns in row_blocks(size, 1, width):
            yield rows, columns, xp.astype(panel[rows, columns], like.dtype, copy=False)
