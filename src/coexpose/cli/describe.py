"""`coexpose describe`."""

from coexpose.cli import messages
from coexpose.cli.folder import Folder
from coexpose.cli.options import Output, Source
from coexpose.cli.study import Variables


def describe(
    source: Source = Source(), *, variables: Variables = Variables(), output: Output = Output()
) -> None:
    """Check a study's file, and show who is in it. Nothing is fitted.

    With `--out`, the tables and the correlations are also written there as a report.
    """
    folder = Folder(output, "describe", [source, variables]) if output.out else None
    study = variables.study(source)
    description = study.describe()
    messages.show(str(description))
    if folder:
        from coexpose.reporting.sections import study_section
        from coexpose.wording import listed

        subject = f"Exposure mixture and {listed(study.cohorts, 4)}"
        folder.publish([study_section(description, output.figures, subject)])
