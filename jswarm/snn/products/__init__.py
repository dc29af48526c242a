"""Products of a layer's input and its weights: dense, or event-driven where the input is spikes."""

from jswarm.snn.products.product import dense_product, spike_product

__all__ = ["dense_product", "spike_product"]
