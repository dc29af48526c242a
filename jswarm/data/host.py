"""Examples that stay in the host's memory, or on its disk, and reach the device when used."""

import jax
import numpy as np


@jax.tree_util.register_static
class HostArray:
    """An array that is no part of a compiled program. Indexing its rows calls back to the host.

    Under `vmap`, one call fetches the batches of all the clients that train together.
    """

    def __init__(self, array: np.ndarray) -> None:
        self.array = array
        self.shape, self.dtype, self.ndim, self.size = (
            array.shape,
            array.dtype,
            array.ndim,
            array.size,
        )

    def take(self, rows: jax.Array) -> jax.Array:
        """`array[rows]`, for rows that may be traced."""
        dtype = jax.dtypes.canonicalize_dtype(self.dtype)

        def fetch(rows: np.ndarray) -> np.ndarray:
            return np.asarray(self.array[np.clip(rows, 0, len(self) - 1)], dtype)

        result = jax.ShapeDtypeStruct((*rows.shape, *self.shape[1:]), dtype)
        return jax.pure_callback(fetch, result, rows, vmap_method="expand_dims")

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.array, dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.array)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, HostArray) and other.array is self.array

    def __hash__(self) -> int:
        return id(self.array)
