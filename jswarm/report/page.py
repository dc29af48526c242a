"""Puts the report together."""

import json
from pathlib import Path
from typing import Any

import jinja2

from jswarm.core.files import write_text
from jswarm.report import cohorts, figures
from jswarm.report.flight_map import flight_map
from jswarm.report.provenance import stored_header
from jswarm.report.reading import read_run
from jswarm.report.reference import read_reference
from jswarm.report.wording import outcome, quantity


def write_report(folder: Path, reference: Path | None = None) -> Path:
    """Writes a run's `report.html`, which needs no other file and no network.

    A private run is compared with `reference`, a run that differs only in having no privacy.
    """
    run = read_run(folder)
    non_private, private = read_reference(folder, run, reference), None
    if run.config["privacy"]["name"] != "none":
        from jswarm.report import privacy  # It alone needs JAX and SciPy.

        private = privacy.section(run, non_private)
    scored = run.rounds.dropna(subset="test_accuracy")
    charts = {"ledger": figures.ledger, "coverage": cohorts.coverage, "roles": cohorts.roles}
    if run.config["battery"]["name"] != "unlimited":
        charts["batteries"] = cohorts.batteries
    if len(scored):
        charts["accuracy"] = figures.accuracy
        if "firing_rate" in scored:
            charts["firing_rates"] = figures.firing_rates
    last: dict[Any, Any] | None = scored.iloc[-1].to_dict() if len(scored) else None
    page = render(
        "page.html",
        name=folder.resolve().name,
        outcome=outcome(run.summary),
        summary=run.summary,
        config=json.dumps(run.config, indent=2, ensure_ascii=False),
        charts={name: draw(run) for name, draw in charts.items()},
        last=last,
        twin_is_wrong=_miscounts_the_twin(folder, run.summary),
        privacy=private,
        map=flight_map(run),
        quantity=quantity,
    )
    write_text(folder / "report.html", page)
    return folder / "report.html"


def _miscounts_the_twin(folder: Path, summary: dict[str, Any]) -> bool:
    """Version 0.1.0 charged the ANN twin for one frame of a time series."""
    header = {} if "identity" in summary else stored_header(folder)
    return len(header.get("model", {}).get("input_shape", ())) == 2


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jswarm.report", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(**values)
