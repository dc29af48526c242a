"""`jswarm reproduce`: its flags, and the tables that it prints."""

from jswarm.cli.arguments import Arguments
from jswarm.cli.process import running
from jswarm.cli.sweeping import sweep_options
from jswarm.papers.page import claims_table
from jswarm.papers.reproduce import DATA_SETS, reproduce


def reproduce_and_print(arguments: Arguments) -> None:
    options = sweep_options(arguments)
    options |= {name: path for name in ("workdir", "output") if (path := arguments.text(name))}
    with running(arguments):
        pages = reproduce(
            arguments.positional[0],
            arguments.overrides,
            only=[name for names in arguments.flags["only"] for name in names.split(",")],
            quick=arguments.switch("quick"),
            folders={name: path for name in DATA_SETS if (path := arguments.text(name))},
            **options,
        )
        for page in pages:
            print(
                page.title, claims_table(page.claims), page.path, sep="\n\n", end="\n\n", flush=True
            )
