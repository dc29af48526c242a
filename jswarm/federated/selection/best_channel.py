"""A selection that goes by the radio alone."""

import jax

from jswarm.core.component import component
from jswarm.federated.selection.base import Cohort, Roster, SomeOf


@component
class BestChannel(SomeOf):
    """The UAVs with the fastest links to the leader.

    This is the BC policy of Amiri et al. (2021, arXiv:2001.10402). It shortens the uploads, and
    neglects the data of UAVs that stay far away. A leader that holds data is always among them.
    """

    def invite(self, key: jax.Array, state: None, roster: Roster) -> tuple[Cohort, None]:
        capacity = self.capacity(len(roster.eligible))
        return Cohort.top(roster.uplink_bps, roster.eligible, capacity), None
