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
from jswarm.core.keys import Settings
from jswarm.data import Dataset, Normalize, Transform, audio
from jswarm.data.encoder import BANDS, STEPS
from jswarm.data.images import read_images
from jswarm.runs import schema
from jswarm.snn import Classifier, ConvNet, Network, Variables, predict
from jswarm.snn.networks import NETWORKS

_BATCH_SIZE = 64


@component
class _Recipe:
    network: Network = field(ConvNet(), "", choices=NETWORKS)
    transform: Transform = field(Normalize(), "", choices={"normalize": Normalize})


def describe_model(network: Network, dataset: Dataset) -> Settings:
    """What a checkpoint notes, so that its weights can be used without the data."""
    names = dataset.class_names or tuple(map(str, range(dataset.classes)))
    recipe = schema.describe(_Recipe(network, dataset.transform))
    return {"recipe": recipe, "input_shape": dataset.train.inputs.shape[1:], "class_names": names}


@dataclasses.dataclass(frozen=True)
class Model:
    """`classifier.apply(variables, transform(inputs))` is a pure function, for your own `jit`."""

    classifier: Classifier
    variables: Variables = dataclasses.field(repr=False)
    transform: Transform
    input_shape: tuple[int, ...]
    class_names: tuple[str, ...]

    def outputs(self, inputs: ArrayLike) -> np.ndarray:
        """The outputs `[T, N, classes]`, for examples as the data held them: not normalised."""
        inputs, shape = np.asarray(inputs), self.input_shape
        if (*inputs.shape[1:], 1) == shape:
            inputs = inputs[..., None]
        if inputs.shape[1:] != shape or not len(inputs):
            raise InputError(
                f"The model takes a batch of examples of shape {shape}; got {inputs.shape}."
            )
        size, classifier = min(_BATCH_SIZE, len(inputs)), self.classifier
        apply = functools.partial(_apply, classifier.classes, classifier.network, self.transform)
        variables, starts = jax.device_put(self.variables), range(0, len(inputs), size)
        batches = (inputs.take(range(i, i + size), 0, mode="clip") for i in starts)
        outputs = np.concatenate([np.asarray(apply(variables, x)) for x in batches], 1)
        return outputs[:, : len(inputs)]

    def predict(self, inputs: ArrayLike) -> np.ndarray:
        """Each example's class, as an index into `class_names`."""
        return np.asarray(predict(self.outputs(inputs)))  # type: ignore[arg-type]

    def predict_files(self, paths: Sequence[str | Path]) -> list[str]:
        """The class of each image or sound file, converted as a folder's would be."""
        shape = self.input_shape
        if len(shape) == 3 and shape[2] in (1, 3):
            inputs = read_images(paths, shape)
        elif shape[1:] == (BANDS,) and shape[0] % STEPS == 0:
            clips = audio.read_files(Path(), paths)
            _, inputs = audio.encode_clips(clips, Path(), shape[0] // STEPS)
        else:
            raise InputError(f"The model takes arrays of shape {shape}, and not images or sound.")
        return [self.class_names[label] for label in self.predict(inputs)]

    def export_nir(self, path: str | Path) -> None:
        """Writes the network as a NIR graph, for other spiking libraries and for hardware."""
        from jswarm.runs.export import write_nir

        write_nir(self, Path(path).expanduser())


def load_model(folder: str | Path) -> Model:
    """The model as a run last saved it. It needs neither the data nor the run's rules."""
    stored = checkpoint.load(checkpoint.locate(Path(folder).expanduser()))
    variables, noted = stored.model(), stored.header["model"]
    recipe, names = schema.update(_Recipe(), noted["recipe"]), tuple(noted["class_names"])
    classifier = Classifier(recipe.network, len(names))
    return Model(classifier, variables, recipe.transform, tuple(noted["input_shape"]), names)


@functools.partial(jax.jit, static_argnums=0)
def _apply(
    classes: int, network: Network, transform: Transform, variables: Variables, x: Any
) -> Any:
    with jax.default_matmul_precision("float32"):
        return Classifier(network, classes).apply(variables, transform(x))
