"""The uploads of a round: on what bandwidth, for how long, and which arrive."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jswarm.core import trees
from jswarm.simulation.experiment import Experiment
from jswarm.swarm import Paths


class Uploads(NamedTuple):
    """All are `[K]`."""

    rate_bps: jax.Array
    seconds: jax.Array  # on the air
    sent_bits: jax.Array
    whole: jax.Array  # before the cutoff; or it had nothing to send
    outage: jax.Array  # would not have been whole by the time limit


def plan_uploads(experiment: Experiment, paths: Paths, bits: jax.Array) -> Uploads:
    """For `bits[K]` over the paths to the leader. One that is too slow goes on until the cutoff."""
    radio = experiment.radio
    cutoff_s = jnp.minimum(radio.time_limit_s, experiment.deadline.cutoffs_s[1])
    # A station is a last node, which sends nothing.
    own = trees.index(paths[:3], (..., slice(len(bits))))
    rates_bps = Paths(*own, paths.noise_dbm_per_hz).rates_bps
    rate_bps = rates_bps(radio.upload_hz(bits, rates_bps, cutoff_s))
    whole = rate_bps * cutoff_s >= bits
    return Uploads(
        rate_bps,
        seconds=jnp.where(whole, bits / jnp.maximum(rate_bps, 1e-9), cutoff_s),
        sent_bits=jnp.where(whole, bits, rate_bps * cutoff_s),
        whole=whole,
        outage=rate_bps * radio.time_limit_s < bits,
    )
