"""A trained model, out of a run's folder."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jswarm.core import checkpoint
from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import field
from jswarm.core.settings import Settings
from jswarm.data import Dataset, Normalize, Transform, audio
from jswarm.data.dataset import Window
from jswarm.data.encoder import BANDS, STEPS
from jswarm.data.image_files import read_images
from jswarm.data.npz import shaped
from jswarm.runs.config import schema
from jswarm.snn import NETWORKS, Classifier, ConvNet, Network, Variables, predict

_BATCH_SIZE = 64


@component
class _Recipe:
    network: Network = field(ConvNet(), "", choices=NETWORKS)
    transform: Transform = field(
        Normalize(), "", choices={"normalize": Normalize, "window": Window}
    )


def describe_model(network: Network, dataset: Dataset) -> Settings:
    """What a checkpoint notes, so that its weights can be used without the data."""
    names = dataset.class_names or tuple(map(str, range(dataset.classes)))
    recipe = schema.describe(_Recipe(network, dataset.transform))
    shapes = {"input_shape": dataset.train.inputs.shape[1:], "saved_shape": dataset.saved_shape}
    return {"recipe": recipe, "class_names": names} | shapes


@dataclasses.dataclass(frozen=True)
class Model:
    """`classifier.apply(variables, transform(inputs))` is a pure function, for your own `jit`."""

    classifier: Classifier
    variables: Variables = dataclasses.field(repr=False)
    transform: Transform
    input_shape: tuple[int, ...]
    class_names: tuple[str, ...]
    saved_shape: tuple[int, ...] = ()  # of an example in the file that it was trained on

    def outputs(self, inputs: ArrayLike) -> np.ndarray:
        """The outputs `[T, N, classes]`, for examples as the data held them: not normalised."""
        inputs = self._shaped(np.asarray(inputs))
        size, classifier = min(_BATCH_SIZE, len(inputs)), self.classifier
        apply = functools.partial(_apply, classifier.classes, classifier.network, self.transform)
        variables, starts = jax.device_put(self.variables), range(0, len(inputs), size)
        batches = (inputs.take(range(i, i + size), 0, mode="clip") for i in starts)
        outputs = np.concatenate([np.asarray(apply(variables, x)) for x in batches], 1)
        return outputs[:, : len(inputs)]

    def _shaped(self, inputs: np.ndarray) -> np.ndarray:
        shape, given = self.input_shape, inputs.shape[1:]
        if not inputs.size or (
            given not in (shape, self.saved_shape or shape) and (*given, 1) != shape
        ):
            raise InputError(
                f"The model takes a batch of examples of shape {self.saved_shape or shape}; "
                f"got {inputs.shape}."
            )
        if given == shape:
            return inputs
        kind = ["vectors", "series", "images", "frames"][len(shape) - 1]
        return shaped(inputs, kind, "the batch")

    def predict(self, inputs: ArrayLike) -> np.ndarray:
        """Each example's class, as an index into `class_names`."""
        return np.asarray(predict(self.outputs(inputs)))  # type: ignore[arg-type]

    def predict_files(self, paths: Sequence[str | Path]) -> list[str]:
        """The class of each image or sound file, converted as a folder's would be."""
        shape = self.input_shape
        is_deep = isinstance(self.transform, Window)
        if len(shape) == 3 and shape[2] in (1, 3) and (is_deep or self._takes_bytes()):
            inputs = read_images(paths, shape, np.float32 if is_deep else np.uint8)
        elif shape[1:] == (BANDS,) and shape[0] % STEPS == 0:
            clips = audio.read_files(Path(), paths)
            _, inputs = audio.encode_clips(clips, Path(), shape[0] // STEPS)
        else:
            raise InputError(
                f"The model takes arrays of shape {shape}, and not images or sound files."
            )
        return [self.class_names[label] for label in self.predict(inputs)]

    def _takes_bytes(self) -> bool:
        """False if it learnt from arrays on a scale that pixels of 0 to 255 would swamp."""
        return not isinstance(self.transform, Normalize) or self.transform.std > 10

    def export_nir(self, path: str | Path) -> None:
        """Writes the network as a NIR graph, for other spiking libraries and for hardware."""
        from jswarm.runs.model.nir_export import write_nir

        write_nir(self, Path(path).expanduser())


def load_model(folder: str | Path) -> Model:
    """The model as a run last saved it. It needs neither the data nor the run's rules.

    Its `predict` takes arrays as the data's file held them, and `predict_files` takes images or
    sound.
    """
    stored = checkpoint.load(checkpoint.locate(Path(folder).expanduser()))
    variables, noted = stored.model(), stored.header["model"]
    recipe, names = schema.update(_Recipe(), noted["recipe"]), tuple(noted["class_names"])
    classifier = Classifier(recipe.network, len(names))
    shape, saved_shape = (tuple(noted.get(key, ())) for key in ("input_shape", "saved_shape"))
    return Model(classifier, variables, recipe.transform, shape, names, saved_shape)


@functools.partial(jax.jit, static_argnums=0)
def _apply(
    classes: int, network: Network, transform: Transform, variables: Variables, x: Any
) -> Any:
    with jax.default_matmul_precision("float32"):
        return Classifier(network, classes).apply(variables, transform(x))
