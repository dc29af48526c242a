"""Spiking neurons, the Flax networks made of them, their losses and their energy."""

from jswarm.snn.activity import Activity, Firing, Operations, Synapses, firing_rate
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
from jswarm.snn.networks import Classifier, ConvNet, Mlp, Network, Variables, predict
from jswarm.snn.neurons import Leaky, Lif, Neuron, Plif, Refractory, Relu
from jswarm.snn.products import spike_product
from jswarm.snn.surrogates import Arctan, FastSigmoid, Surrogate, spike
from jswarm.snn.weight_noise import lif_rate_hz, weight_noise_trace

__all__ = [
    "Activity",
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
    "RateMse",
    "Recurrent",
    "Refractory",
    "Relu",
    "Surrogate",
    "Synapses",
    "Variables",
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
