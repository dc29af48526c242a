"""What is carried from round to round, and what each round records."""

from typing import NamedTuple

import jax

from jswarm.core.trees import PyTree
from jswarm.federated import Scores
from jswarm.simulation.work import Jobs, Memory
from jswarm.snn import Variables
from jswarm.swarm import Charge, Flight


class State(NamedTuple):
    key: jax.Array  # never advanced: each draw folds in its purpose and the round
    round: jax.Array  # [] rounds finished
    model: Variables | None  # None under `training.skip`
    flight: Flight
    charge: Charge
    in_sync: jax.Array  # [K] holds the current model
    rounds_trained: jax.Array  # [K] those begun, whatever became of the update
    last_energy_j: jax.Array  # [K] drawn in the last round
    selection: PyTree
    election: PyTree
    aggregation: PyTree
    server: PyTree
    memory: Memory  # with a row for each UAV
    backlog: Jobs | None  # late updates, if any may count in a later round


class Ledger(NamedTuple):
    """The energy that each UAV drew in a round, by purpose. All are `[K]`."""

    training_j: jax.Array
    upload_j: jax.Array
    aggregation_j: jax.Array
    broadcast_j: jax.Array
    flight_j: jax.Array
    transit_j: jax.Array  # to and from the dock

    @property
    def total_j(self) -> jax.Array:
        return sum(self[1:], start=self[0])


class Durations(NamedTuple):
    """The phases of a round, in order. All are scalars."""

    training_s: jax.Array
    upload_s: jax.Array
    aggregation_s: jax.Array
    broadcast_s: jax.Array
    waiting_s: jax.Array  # only in a round in which nobody has work

    @property
    def total_s(self) -> jax.Array:
        return sum(self[1:], start=self[0])


class UavRecord(NamedTuple):
    """What each UAV did in a round. All are `[K]`, but for the position."""

    position_m: jax.Array  # [K, 3] at the round's start
    available: jax.Array  # at the round's start
    selected: jax.Array
    trained: jax.Array  # finished training, before any deadline and with energy to spare
    aggregated: jax.Array  # its update is in the new model
    uplink_bps: jax.Array  # to the leader; NaN if it sent nothing
    battery: jax.Array  # level at the round's end
    charged_j: jax.Array  # put back at the dock
    rounds_trained: jax.Array  # so far, from which `DpSgd.spent` gives epsilon
    metrics: dict[str, jax.Array]  # by column of uavs.csv; NaN for training that it did not do


class Record(NamedTuple):
    """One round's increments. Sum them on the host in float64 for running totals."""

    round: jax.Array  # from 1
    leader: jax.Array  # -1 if no UAV led
    skipped: jax.Array  # the model did not change
    finite: jax.Array  # False if the weights or the books have diverged
    spent: jax.Array  # no UAV that holds data will ever be back
    exhausted: jax.Array  # every UAV that holds data has used up its privacy budget
    durations: Durations
    ledger: Ledger
    uavs: UavRecord
    test: Scores | None  # NaN in a round that is not scored; None under `training.skip`
    validation: Scores | None  # the same, if the data has such a split
    metrics: dict[str, jax.Array]  # further scalars, by column of rounds.csv
