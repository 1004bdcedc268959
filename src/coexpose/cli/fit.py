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
        plain = partial(getattr(cx, method), study, **common)
        if method not in models.method:
            # `all` passes over a method that cannot fit the study, but never over a bad option.
            try:
                jobs[method] = rehearsed(plain)
            except InputError as error:
                refusals[method] = error
                continue
        if own or method not in jobs:
            job = partial(plain, **own)
            # A lone method makes its own checks before it samples.
            jobs[method] = job if len(arguments) == 1 else rehearsed(job)
    if not jobs:
        raise InputError(f"No method can fit this study. linear says: {refusals['linear']}")
    for method, refusal in refusals.items():
        messages.say(f"Leaving out {method}: {refusal}")
    combine = None
    if "all" in models.method:
        from coexpose.composite.compare import FOLDS, check_folds, compared

        check_folds(folds := FOLDS if models.folds is None else models.folds)
        unsuited = {method: str(refusal) for method, refusal in refusals.items()}
        combine = partial(compared, study, arguments, unsuited, folds, **common)
    elif models.folds is not None:
        raise InputError("--folds is for the comparison that --method all makes. Leave it out.")
    return analyse(jobs, folder, quiet=running.quiet, combine=combine)
