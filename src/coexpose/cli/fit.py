"""`coexpose fit`."""

from functools import partial

import coexpose as cx
from coexpose.cli import messages
from coexpose.cli.analysis import analyse, rehearsed
from coexpose.cli.folder import Folder
from coexpose.cli.models import Models
from coexpose.cli.options import Chains, Output, Running, Source
from coexpose.cli.study import Variables
from coexpose.errors import InputError


def fit(
    source: Source = Source(),
    *,
    variables: Variables = Variables(),
    models: Models = Models(),
    chains: Chains = Chains(),
    running: Running = Running(),
    output: Output = Output(),
) -> int:
    """Fit mixture models to a cohort, and write the report, tables and figures.

    For example: `coexpose fit cohort.csv --outcome sbp --exposures lead 'PCB*' --covariates age
    sex --log lead 'PCB*' --method bkmr plsi --out results`
    """
    folder = Folder(output, "fit", [source, variables, models, chains, running])
    study, common = variables.study(source), running.arguments()
    arguments = models.arguments(chains)
    jobs, refusals = {}, {}
    for method, own in arguments.items():
        job = partial(getattr(cx, method), study, **common, **own)
        try:
            # A lone method makes its own checks before it samples.
            jobs[method] = job if len(arguments) == 1 else rehearsed(job)
        except InputError as error:
            if "all" not in models.method:
                raise
            refusals[method] = error
    if not jobs:
        raise InputError(f"No method can fit this study. linear says: {refusals['linear']}")
    for method, refusal in refusals.items():
        messages.say(f"Leaving out {method}: {refusal}")
    return analyse(jobs, folder, quiet=running.quiet)
