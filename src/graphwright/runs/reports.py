"""Writing a run's reports anew."""

from os import PathLike
from pathlib import Path

from graphwright.base.errors import InputError
from graphwright.base.files import write_atomically
from graphwright.runs.federating import FederatedRun
from graphwright.runs.folder import kind_of
from graphwright.runs.run import INSIGHTS, REPORT, Run


def write_report(run: str | PathLike[str]) -> Path:
    """Write a run folder's ``report.html`` anew, with those of any sites in it, and return where it is."""
    path = Path(run)
    runs: dict[Path, Run | FederatedRun]
    if kind_of(path) == "model":
        runs = {path: Run.load(path)}
    else:
        federation = FederatedRun.load(path)
        runs = {path / "sites" / name: site for name, site in federation.sites.items()}
        runs[path] = federation
    for folder, saved in runs.items():
        if isinstance(saved, Run) and INSIGHTS not in saved.extras and (folder / REPORT).exists():
            raise InputError(
                f"{folder / INSIGHTS} is missing or was changed, so a new report would lack its figures.\n"
                f"Restore it, or delete {folder / REPORT} to get a report without them."
            )
    for folder, saved in runs.items():
        write_atomically(folder / REPORT, saved.report())
    return path / REPORT
