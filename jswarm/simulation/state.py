"""What is carried from round to round, and what each round records."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jswarm.core.trees import PyTree
from jswarm.federated import Scores, Transfers
from jswarm.simulation.pending import ClientState, PendingUpdates
from jswarm.snn import Variables
from jswarm.swarm import Charge, Electorate, Flight


class History(NamedTuple):
    """What the swarm's view recalls of earlier rounds.

    Attributes:
        clock_s: `[]` simulated time so far.
        velocity_mps: `[K, 3]` the mean over the last round.
        upload_s: `[K]` on the air, when it last had an update to send.
        arrived: `[K]` whether that update counted.
    """

    clock_s: jax.Array
    velocity_mps: jax.Array
    upload_s: jax.Array
    arrived: jax.Array

    @classmethod
    def empty(cls, uavs: int) -> History:
        """Before the first round."""
        return cls(jnp.zeros(()), jnp.zeros((uavs, 3)), jnp.zeros(uavs), jnp.zeros(uavs, bool))


class Buffer(NamedTuple):
    """Where the clients of an asynchronous run stand, beside what `backlog` has.

    Attributes:
        leader: `[]` -1 until one is elected.
        download_bits: `[K]` of the model, still to come.
        waited_s: `[K]` since its update arrived, if that found the buffer full.
        staleness: `[K]` new models since the one that it was invited with.
    """

    leader: jax.Array
    download_bits: jax.Array
    waited_s: jax.Array
    staleness: jax.Array

    @classmethod
    def empty(cls, uavs: int) -> Buffer:
        """Before the first round."""
        return cls(jnp.int32(-1), jnp.zeros(uavs), jnp.zeros(uavs), jnp.zeros(uavs, int))

    def elect(self, electorate: Electorate, senders: jax.Array) -> tuple[jax.Array, PyTree]:
        """A leader stays until it has to leave, since uploads to it are always under way."""
        swarm = electorate.swarm
        return jax.lax.cond(
            swarm.nodes.is_on(swarm.present, self.leader),
            lambda: (self.leader, electorate.state),
            lambda: electorate.elect(swarm.present, senders),
        )


class State(NamedTuple):
    """All that a simulation carries from round to round, and that a checkpoint stores.

    Attributes:
        key: Never advanced: each draw folds in its purpose and the round.
        round: `[]` rounds finished.
        model: None under `training.skip`.
        flight: Of the UAVs alone, as is `charge`.
        in_sync: `[K]` holds the current model.
        rounds_trained: `[K]` those begun, whatever became of the update. Under privacy of whole
            clients, every round, since each costs a client its share of epsilon.
        last_energy_j: `[K]` drawn in the last round.
        memory: With a row for each UAV.
        backlog: Late updates, if any may count in a later round.
        buffer: Under `buffered`.
    """

    key: jax.Array
    round: jax.Array
    model: Variables | None
    flight: Flight
    charge: Charge
    in_sync: jax.Array
    rounds_trained: jax.Array
    last_energy_j: jax.Array
    selection: PyTree
    election: PyTree
    aggregation: PyTree
    server: PyTree
    memory: ClientState
    backlog: PendingUpdates | None
    topology: PyTree
    history: History
    buffer: Buffer | None = None


class Ledger(NamedTuple):
    """The energy that each UAV drew in a round, by purpose. All are `[K]`.

    Attributes:
        transit_j: To and from the dock.
    """

    training_j: jax.Array
    upload_j: jax.Array
    aggregation_j: jax.Array
    broadcast_j: jax.Array
    flight_j: jax.Array
    transit_j: jax.Array

    @property
    def total_j(self) -> jax.Array:
        return sum(self[1:], start=self[0])


class Durations(NamedTuple):
    """The phases of a round, in order. All are scalars.

    Attributes:
        waiting_s: Only in a round in which nobody has work.
    """

    training_s: jax.Array
    upload_s: jax.Array
    aggregation_s: jax.Array
    broadcast_s: jax.Array
    waiting_s: jax.Array

    @property
    def total_s(self) -> jax.Array:
        return sum(self[1:], start=self[0])


class UavRecord(NamedTuple):
    """What each UAV did in a round. All are `[K]`, but for the position.

    Attributes:
        position_m: `[K, 3]` at the round's start.
        available: At the round's start.
        trained: Finished training, before any deadline and with energy to spare.
        aggregated: Its update is in the new model.
        uplink_bps: To its receiver, or its slowest; NaN if it sent nothing.
        battery: Level at the round's end.
        charged_j: Put back at the dock.
        rounds_trained: So far, from which `DpSgd.spent` gives epsilon.
        metrics: By column of uavs.csv; NaN for training that it did not do.
    """

    position_m: jax.Array
    available: jax.Array
    selected: jax.Array
    trained: jax.Array
    aggregated: jax.Array
    uplink_bps: jax.Array
    battery: jax.Array
    charged_j: jax.Array
    rounds_trained: jax.Array
    metrics: dict[str, jax.Array]


class Record(NamedTuple):
    """One round's increments. Sum them on the host in float64 for running totals.

    Attributes:
        round: From 1.
        leader: -1 if no UAV led.
        skipped: The model did not change.
        finite: False if the weights, times or energies have diverged.
        spent: No UAV that holds data will ever be back.
        exhausted: Every UAV that holds data has used up its privacy budget.
        test: NaN in a round that is not scored; None under `training.skip`.
        validation: The same, if the data has such a split.
        metrics: Further scalars, by column of rounds.csv.
        transfers: The links used, unless all went straight to the leader.
    """

    round: jax.Array
    leader: jax.Array
    skipped: jax.Array
    finite: jax.Array
    spent: jax.Array
    exhausted: jax.Array
    durations: Durations
    ledger: Ledger
    uavs: UavRecord
    test: Scores | None
    validation: Scores | None
    metrics: dict[str, jax.Array]
    transfers: Transfers | None = None
