"""Tables and their cells."""

import statistics
from collections.abc import Sequence

NOT_RUN = "not run"


def table(header: list[str], rows: list[list[object]], left: int = 1) -> str:
    rule = ["---"] * left + ["--:"] * (len(header) - left)
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [header, rule, *rows])


def spread(values: Sequence[float], emphasis: str = "") -> str:
    """Return the mean, with the deviation if there are several."""
    if not values:
        return NOT_RUN
    return f"{emphasis}{statistics.mean(values):.2f}{emphasis}" + f" ± {statistics.pstdev(values):.2f}" * (
        len(values) > 1
    )
