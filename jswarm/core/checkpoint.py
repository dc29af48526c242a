"""`checkpoint.npz`: the state's arrays by tree path, and a JSON header. It holds no pickle."""

import json
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jswarm.core.errors import InputError
from jswarm.core.files import atomic_write
from jswarm.core.settings import nest
from jswarm.core.trees import PyTree

FORMAT_VERSION = 1


class Checkpoint(NamedTuple):
    path: Path
    header: dict[str, Any]
    arrays: dict[str, np.ndarray]

    def restore(self, template: PyTree, defaults: PyTree = None) -> PyTree:
        """The stored state, given one of the same shapes, with its keys unwrapped.

        `defaults` has the parts that an earlier release did not store.
        """
        arrays = {_name(path): np.asarray(x) for path, x in jax.tree.leaves_with_path(defaults)}
        arrays |= self.arrays

        def leaf(path: tuple[Any, ...], like: jax.Array) -> np.ndarray:
            stored = arrays.get(_name(path))
            if stored is None or stored.shape != like.shape:
                raise InputError(f"{self.path} has no {_name(path)} of shape {like.shape}.")
            return stored.astype(like.dtype)

        return jax.tree.map_with_path(leaf, template)

    def model(self) -> dict[str, Any]:
        """The weights, nested as Flax holds them."""
        names = [name for name in self.arrays if name.startswith("model/")]
        if not names:
            raise InputError(f"{self.path} holds no weights, since its run had training.skip.")
        return nest({name.replace("/", "."): self.arrays[name] for name in names})["model"]


def locate(path: Path) -> Path:
    """A checkpoint, given it or its run's folder."""
    file = path if path.suffix == ".npz" else path / "checkpoint.npz"
    if not file.is_file():
        raise InputError(f"There is no {file}: give the folder of one run.")
    return file


def save(path: Path, state: PyTree, header: dict[str, Any]) -> None:
    arrays: dict[str, Any] = {_name(where): x for where, x in jax.tree.leaves_with_path(state)}
    with atomic_write(path) as file:
        np.savez(file, format_version=FORMAT_VERSION, header=json.dumps(header), **arrays)


def load(path: Path) -> Checkpoint:
    try:
        with path.open("rb") as file:
            arrays = dict(np.load(file, allow_pickle=False))
        version, header = int(arrays.pop("format_version")), json.loads(str(arrays.pop("header")))
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged, or is not a checkpoint of jswarm's.") from error
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, and needs a newer jswarm.")
    return Checkpoint(path, header, arrays)


def _name(path: tuple[Any, ...]) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")
