"""Spiking neurons, the Flax networks made of them, their losses and their energy."""

from jswarm.snn.activity import Activity, Firing, Operations, Synapses, firing_rate
from jswarm.snn.deep import ResNet, Vgg
from jswarm.snn.dynamics import fire, simulate
from jswarm.snn.layers import (
    BatchNorm,
    Conv,
    Dense,
    Dropout,
    GroupNorm,
    Metric,
    Neurons,
    Recurrent,
    flatten,
)
from jswarm.snn.losses import CountMse, CrossEntropy, Loss, RateMse
from jswarm.snn.networks import Classifier, ConvNet, Mlp, Network, RecurrentNet, Variables, predict
from jswarm.snn.neurons import AdLif, Leaky, Lif, Neuron, Plif, Refractory, Relu, Subtractive
from jswarm.snn.plain_flax import FlaxNetwork
from jswarm.snn.poisson import PoissonInput
from jswarm.snn.products import spike_product
from jswarm.snn.surrogates import Arctan, FastSigmoid, Surrogate, Triangle, spike
from jswarm.snn.weight_noise import lif_rate_hz, weight_noise_trace

NETWORKS = {
    "conv": ConvNet,
    "mlp": Mlp,
    "vgg": Vgg,
    "resnet": ResNet,
    "recurrent": RecurrentNet,
    "flax": FlaxNetwork,
}

__all__ = [
    "Activity",
    "AdLif",
    "Arctan",
    "BatchNorm",
    "Classifier",
    "Conv",
    "ConvNet",
    "CountMse",
    "CrossEntropy",
    "Dense",
    "Dropout",
    "FastSigmoid",
    "Firing",
    "FlaxNetwork",
    "GroupNorm",
    "Leaky",
    "Lif",
    "Loss",
    "Metric",
    "Mlp",
    "Network",
    "Neuron",
    "Neurons",
    "Operations",
    "Plif",
    "PoissonInput",
    "RateMse",
    "Recurrent",
    "RecurrentNet",
    "Refractory",
    "Relu",
    "ResNet",
    "Subtractive",
    "Surrogate",
    "Synapses",
    "Triangle",
    "Variables",
    "Vgg",
    "fire",
    "firing_rate",
    "flatten",
    "lif_rate_hz",
    "predict",
    "simulate",
    "spike",
    "spike_product",
    "weight_noise_trace",
]
