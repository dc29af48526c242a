"""Rate coding of a still input."""

import flax.linen as nn
import jax
import jax.numpy as jnp


class PoissonInput(nn.Module):
    """Signed spikes for a still input, `[1, ..., B, C]`, at each of `steps`.

    A value x fires sign(x) with chance min(`gain` |x|, 1). In training the draws are fresh. At
    inference they follow from the example itself, so that no score depends on how it is batched.
    """

    steps: int
    gain: float = 0.5

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        key = self.make_rng("dropout") if train else jax.random.key(0)

        def fire(seed: jax.Array, example: jax.Array) -> jax.Array:
            if not train:
                seed = jax.lax.bitcast_convert_type(example, jnp.uint32).sum()
            draws = jax.random.uniform(jax.random.fold_in(key, seed), (self.steps, *example.shape))
            return jnp.where(draws < self.gain * jnp.abs(example), jnp.sign(example), 0)

        examples = jax.lax.stop_gradient(x[0].astype(jnp.float32))
        return jax.vmap(fire, (0, -2), -2)(jnp.arange(x.shape[-2]), examples)
