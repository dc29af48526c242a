"""Times `spike_product` and its weights' gradient against XLA's dense ones, by density.

python -m benchmarks.products
"""

import timeit

import jax
import numpy as np

from jswarm.snn.products import dense_product, spike_product

LAYERS = {
    "`pereira`, hidden": ((800, 256), (256, 256)),
    "`shang`, first dense": ((384, 1568), (1568, 512)),
    "`shang`, second convolution": ((6, 14, 14, 64, 32), (3, 3, 32, 32)),
    "A convolution of 256 channels": ((4, 8, 8, 16, 256), (3, 3, 256, 256)),
}
DENSITIES = 0.02, 0.1, 0.18, 0.25, 0.5, 1.0


def speedup(*arguments: jax.Array) -> float:
    def timer(product):
        @jax.jit
        def both(x, weights, cotangent):
            y, pull = jax.vjp(lambda weights: product(x, weights), weights)
            return y, pull(cotangent)

        return timeit.Timer(lambda: jax.block_until_ready(both(*arguments)))

    timers = timer(dense_product), timer(spike_product)
    dense_s, spikes_s = np.min([[each.timeit(1) for each in timers] for _ in range(8)], axis=0)
    return dense_s / spikes_s


def main() -> None:
    generator = np.random.default_rng(0)
    print("| Layer |", " | ".join(f"{density:.0%}" for density in DENSITIES), "|")
    print("|---" * (len(DENSITIES) + 1) + "|")
    for name, (inputs, weights) in LAYERS.items():
        shapes = weights, (*inputs[:-1], weights[-1])
        others = [generator.standard_normal(shape, np.float32) for shape in shapes]
        spikes = (np.float32(generator.random(inputs) < density) for density in DENSITIES)
        ratios = (speedup(*jax.device_put([x, *others])) for x in spikes)
        print(f"| {name} |", " | ".join(f"{ratio:.2f}x" for ratio in ratios), "|", flush=True)


if __name__ == "__main__":
    main()
