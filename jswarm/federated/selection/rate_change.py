"""The selection that Pereira et al. study: keep the updates that changed firing rates most."""

from typing import ClassVar

import jax

from jswarm.core.component import component
from jswarm.core.fields import field
from jswarm.federated.client.reports import Report, require_rates
from jswarm.federated.selection.base import Cohort, Random, Roster, Selection


@component
class RateChange(Selection):
    """Every candidate trains, and those whose firing rates changed most upload.

    The change is the sum of squared differences in firing rate, over classes or over layers, as
    Pereira et al. (2026) study. Those that do not upload have still spent energy and privacy.
    """

    count: int = field(5, "How many upload", low=1, up_to_uavs=True)
    candidates: int | None = field(
        None, "How many train, at random; all unless set", low=1, up_to_uavs=True
    )
    over: str = field(
        "classes", "What squared changes are summed over", options=("classes", "layers")
    )

    reads: ClassVar[frozenset[str]] = frozenset({"rates"})

    def capacity(self, uavs: int) -> int:
        return min(self.candidates or uavs, uavs)

    def invite(self, key: jax.Array, state: None, roster: Roster) -> tuple[Cohort, None]:
        return Random(self.capacity(len(roster.eligible))).invite(key, state, roster)

    def accept(
        self, key: jax.Array, state: None, cohort: Cohort, reports: Report
    ) -> tuple[jax.Array, None]:
        rates, start_rates = require_rates(reports)
        slots = len(cohort.mask)
        top = Cohort.top(rates.change(start_rates, self.over), cohort.mask, min(self.count, slots))
        return top.spread(top.mask, slots, False), None
