"""Local optimisers. Each starts afresh in every round."""

from typing import Protocol

import optax

from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import field
from jswarm.core.foreign import Foreign


class Optimizer(Protocol):
    """A client's optimiser.

    Write `build`, which returns any chain of optax. Its state starts afresh in every round.
    """

    def build(self, learning_rate: float) -> optax.GradientTransformation:
        """The optax optimiser."""


@component
class Adam(Optimizer):
    """Adam.

    Kingma and Ba (2015, arXiv:1412.6980). Its moments start from zero in every round.
    """

    b1: float = field(0.9, "Decay of the mean gradient", low=0, below=1)
    b2: float = field(0.999, "Decay of the mean squared gradient", low=0, below=1)
    eps: float = field(1e-8, "Added to the root of the latter", low=1e-30)

    def build(self, learning_rate: float) -> optax.GradientTransformation:
        return optax.adam(learning_rate, self.b1, self.b2, self.eps)


@component
class Sgd(Optimizer):
    """Stochastic gradient descent, with momentum as PyTorch defines it.

    v = momentum v + g, and the weights move by -learning_rate v.
    """

    momentum: float | None = field(None, "Share of the last step carried on", low=0, below=1)

    def build(self, learning_rate: float) -> optax.GradientTransformation:
        return optax.sgd(learning_rate, self.momentum)


@component
class OwnOptax:
    """A base for components that hold an optimiser of optax, as it was given."""

    transformation: Foreign | None = field(None, "As module:name, or optax:adamw(0.001)")

    @classmethod
    def adapt(cls, value: object) -> object:
        """An optimiser of optax in this wrapper, and anything else as it is."""
        return cls(Foreign(value)) if isinstance(value, optax.GradientTransformation) else value

    def validate(self) -> None:
        if not isinstance(
            getattr(self.transformation, "value", None), optax.GradientTransformation
        ):
            raise InputError("transformation must be an optimiser, such as optax:adamw(0.001).")


@component
class OwnOptimizer(OwnOptax, Optimizer):
    """Any optimiser of optax, with the learning rate that it was built with.

    Pass it as `training.optimizer`, and it is wrapped in this. Its state starts afresh in every
    round, and so does the count of any schedule inside it.
    """

    def build(self, learning_rate: float) -> optax.GradientTransformation:
        return self.transformation.value  # type: ignore[union-attr]


OPTIMIZERS = {"adam": Adam, "sgd": Sgd, "own": OwnOptimizer}
