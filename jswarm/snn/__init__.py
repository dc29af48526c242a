"""Spiking neurons, the Flax networks made of them, their losses and their energy."""

from jswarm.snn.activity import Activity, Firing, Operations, Synapses, firing_rate
from jswarm.snn.dynamics import fire, simulate
from jswarm.snn.layers import BatchNorm, Conv, Dense, Dropout, Neurons, flatten
from jswarm.snn.losses import CountMse, CrossEntropy, Loss, RateMse
from jswarm.snn.networks import Classifier, ConvNet, Mlp, Network, Variables, predict
from jswarm.snn.neurons import Leaky, Lif, Neuron, Relu
from jswarm.snn.surrogates import Arctan, FastSigmoid, Surrogate, spike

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
    "Leaky",
    "Lif",
    "Loss",
    "Mlp",
    "Network",
    "Neuron",
    "Neurons",
    "Operations",
    "RateMse",
    "Relu",
    "Surrogate",
    "Synapses",
    "Variables",
    "fire",
    "firing_rate",
    "flatten",
    "predict",
    "simulate",
    "spike",
]
