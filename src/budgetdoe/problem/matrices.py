"""The matrices of constraints: NumPy arrays while they are small or full, and SciPy's CSR arrays otherwise.

A sparse product has a fixed cost of tens of microseconds, which would double the time of a small search. Both kinds
take `@`, `*`, `abs`, `.shape`, `.T` and indexing by one array. Anything else goes through the functions here.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from budgetdoe.inputs import Array

Matrix = Any  # a two-dimensional NumPy array, or a scipy.sparse.csr_array
DENSE_ROWS = 32  # a matrix with no more rows than this is always dense
DENSE_CELLS = 100_000  # and so is one with no more cells than this
DENSE_SHARE = 0.25  # and one in which at least this share of the cells is not zero


def is_sparse_enough(shape: tuple[int, int], filled: int) -> bool:
    cells = shape[0] * shape[1]
    return shape[0] > DENSE_ROWS and cells > DENSE_CELLS and filled < DENSE_SHARE * cells


def dense(matrix: Matrix) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def sparse(*arguments: Any, **options: Any) -> Matrix:
    """`scipy.sparse.csr_array`, imported on first use."""
    from scipy.sparse import csr_array

    return csr_array(*arguments, **options)


def compact(matrix: Matrix) -> Matrix:
    """A sparse matrix made dense if that suits it better."""
    if isinstance(matrix, np.ndarray) or is_sparse_enough(matrix.shape, matrix.nnz):
        return matrix
    return matrix.toarray()


def joined(blocks: Sequence[Sequence[Matrix]]) -> Matrix:
    """Like `np.block`, for matrices of either kind."""
    if all(isinstance(block, np.ndarray) for row in blocks for block in row):
        return np.block([list(row) for row in blocks])
    from scipy.sparse import block_array

    return compact(block_array([[sparse(block) for block in row] for row in blocks], format="csr"))


def from_rows(rows: Sequence[tuple[Array | slice, Array | float]], width: int, dtype: type = float) -> Matrix:
    """A matrix from the places and the values of each row's entries. No place may come twice in a row."""
    lengths = [width if isinstance(places, slice) else len(places) for places, _ in rows]
    if not is_sparse_enough((len(rows), width), sum(lengths)):
        matrix: Array = np.zeros((len(rows), width), dtype)
        for row, (places, values) in zip(matrix, rows, strict=True):
            row[places] = values
        return matrix
    starts = np.append(0, np.cumsum(lengths))
    columns = np.empty(starts[-1], dtype=int)
    entries: Array = np.empty(starts[-1], dtype)
    for start, end, (places, values) in zip(starts, starts[1:], rows, strict=False):
        columns[start:end] = np.arange(width) if isinstance(places, slice) else places
        entries[start:end] = values
    matrix = sparse((entries, columns, starts), shape=(len(rows), width))
    matrix.eliminate_zeros()
    return matrix


def each_row(matrix: Matrix) -> Iterator[tuple[Array | slice, Array]]:
    """The places and the values of each row's entries. A dense row gives all its places, as a slice."""
    if isinstance(matrix, np.ndarray):
        return ((slice(None), row) for row in matrix)
    matrix = matrix.tocsr()
    spans = map(slice, matrix.indptr[:-1], matrix.indptr[1:])
    return ((matrix.indices[span], matrix.data[span]) for span in spans)


def row_of(matrix: Matrix, row: int | np.integer) -> Array:
    """One row, as a dense vector."""
    return matrix[row] if isinstance(matrix, np.ndarray) else matrix[[row]].toarray()[0]


def row_minima(matrix: Matrix) -> Array:
    """The least entry of each row, zeros included."""
    if isinstance(matrix, np.ndarray) or not matrix.shape[1]:
        return dense(matrix).min(axis=1, initial=np.inf)
    return matrix.min(axis=1).toarray()


def row_sizes(matrix: Matrix) -> Array:
    """The largest absolute entry of each row."""
    return -row_minima(-abs(matrix)).clip(max=0)


def nonzeros(matrix: Matrix) -> tuple[Array, Array, Array]:
    """The rows, the columns and the values of the entries that are not zero, row by row."""
    if isinstance(matrix, np.ndarray):
        rows, columns = matrix.nonzero()
        return rows, columns, matrix[rows, columns]
    entries = matrix.tocsr().tocoo()
    kept = entries.data != 0
    return entries.row[kept], entries.col[kept], entries.data[kept]


def shortest_solution(matrix: Matrix, wanted: Array) -> Array:
    """The shortest x that brings matrix @ x nearest to `wanted`."""
    if isinstance(matrix, np.ndarray):
        return np.linalg.lstsq(matrix, wanted, rcond=1e-10)[0]
    from scipy.sparse.linalg import lsmr

    return lsmr(matrix, wanted, atol=1e-12, btol=1e-12)[0]


def block_of(matrix: Matrix, rows: Array, columns: Array) -> Array:
    """A dense copy of the cells in these rows and columns."""
    return dense(matrix[np.ix_(rows, columns)] if isinstance(matrix, np.ndarray) else matrix[rows][:, columns])
