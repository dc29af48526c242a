"""The leader's optimiser, which takes the merged update as a gradient (Reddi et al. 2021)."""

import inspect
from typing import Protocol

import jax
import optax

from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import field
from jswarm.core.trees import PyTree
from jswarm.federated.client.optimizers import OwnOptax
from jswarm.snn import Variables


class Server(Protocol):
    """The leader's optimiser, which treats the merged change as a gradient.

    Write `build`, for any chain of optax; or `init` and `step`. This is FedOpt (Reddi et al. 2021,
    arXiv:2003.00295).
    """

    def build(self) -> optax.GradientTransformation:
        """The optax optimiser, whose state lasts for the whole run."""

    def init(self, model: Variables) -> PyTree:
        return self.build().init(model["params"])

    def step(self, state: PyTree, model: Variables, merged: Variables) -> tuple[Variables, PyTree]:
        """The next model and state. Running statistics are the merged ones, as they are."""
        gradient = optax.tree.sub(model["params"], merged["params"])
        updates, state = self.build().update(gradient, state, model["params"])
        return merged | {"params": optax.apply_updates(model["params"], updates)}, state


@component
class Adopt(Server):
    """The merged model is the next one.

    That is plain FedAvg, with no optimiser at the leader.
    """

    def build(self) -> optax.GradientTransformation:
        return optax.sgd(1.0)

    def step(self, state: PyTree, model: Variables, merged: Variables) -> tuple[Variables, PyTree]:
        return merged, state  # Subtracting and adding again would round.


@component
class FedAvgM(Server):
    """Momentum over the rounds (Hsu et al. 2019).

    For the merged change d: v = momentum v + d, and the model moves by learning_rate v.
    arXiv:1909.06335.
    """

    learning_rate: float = field(1.0, "Step size", low=0)
    momentum: float = field(0.9, "Share of the last step carried on", low=0, below=1)
    nesterov: bool = field(False, "Look ahead by the momentum")

    def build(self) -> optax.GradientTransformation:
        return optax.sgd(self.learning_rate, self.momentum, self.nesterov)


@component
class FedAdam(Server):
    """Adam over the rounds, as published (Reddi et al. 2021, arXiv:2003.00295).

    For the merged change d: m = b1 m + (1 - b1) d, v = b2 v + (1 - b2) d^2, and the model moves by
    learning_rate m / (sqrt(v) + eps). At first m = 0 and v = eps^2.
    """

    learning_rate: float = field(0.01, "Step size", low=0)
    b1: float = field(0.9, "Decay of the mean update", low=0, below=1)
    b2: float = field(0.99, "Decay of the mean squared update", low=0, below=1)
    eps: float = field(1e-3, "Added to the root of the latter; tau in the paper", low=1e-30)
    bias_correction: bool = field(False, "Kingma and Ba's Adam instead, with larger first steps")

    def build(self) -> optax.GradientTransformation:
        if self.bias_correction:
            return optax.adam(self.learning_rate, self.b1, self.b2, self.eps)

        def init(params: PyTree) -> PyTree:
            return optax.tree.zeros_like(params), optax.tree.full_like(params, self.eps**2)

        def update(gradient: PyTree, moments: PyTree, params: PyTree = None) -> PyTree:
            m = optax.tree.update_moment(gradient, moments[0], self.b1, 1)
            v = optax.tree.update_moment(gradient, moments[1], self.b2, 2)
            step = jax.tree.map(lambda m, v: -self.learning_rate * m / (v**0.5 + self.eps), m, v)
            return step, (m, v)

        return optax.GradientTransformation(init, update)


@component
class Optax(Server):
    """Any of optax's optimisers that needs only gradients, at its own defaults.

    It gets the old model less the merged one as its gradient, as in FedOpt (Reddi et al. 2021,
    arXiv:2003.00295).
    """

    function: str = field("yogi", "Its name in optax")
    learning_rate: float = field(0.01, "Step size", low=0)

    def validate(self) -> None:
        function = getattr(optax, self.function, None)
        try:
            if "learning_rate" not in inspect.signature(function).parameters:  # type: ignore[arg-type]
                raise TypeError("it takes no learning rate")
            model = {"params": jax.ShapeDtypeStruct((2, 2), "float32")}
            jax.eval_shape(lambda x: self.step(self.init(x), x, x), model)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"function must name an optimiser of optax that needs only a learning rate and "
                f"gradients, such as yogi, adagrad or lion; got {self.function!r}."
            ) from error

    def build(self) -> optax.GradientTransformation:
        return getattr(optax, self.function)(learning_rate=self.learning_rate)


@component
class OwnServer(OwnOptax, Server):
    """Any optimiser of optax, as it was built.

    Pass it as `server`, and it is wrapped in this. Its state lasts for the whole run.
    """

    def build(self) -> optax.GradientTransformation:
        return self.transformation.value  # type: ignore[union-attr]


SERVERS = {"none": Adopt, "fedavgm": FedAvgM, "fedadam": FedAdam, "optax": Optax, "own": OwnServer}
