"""Other rules for the rarer of two classes: the top so many, or the threshold that reaches a precision."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from graphwright.base.errors import InputError
from graphwright.base.records import from_json, record
from graphwright.base.wording import counted, quoted
from graphwright.runs.prediction_tables import HELD_OUT, as_frame
from graphwright.runs.run import Run
from graphwright.targets.classes import Classes
from graphwright.targets.intervals import wilson

Rule = Callable[[pd.DataFrame], pd.DataFrame]  # from a table of predictions to one with other answers


@record
class _Wanted:
    top: Annotated[int, Field(ge=1)] | None
    precision: Annotated[float, Field(gt=0, le=1)] | None


def flagging_rule(run: Run, top: int | None, precision: float | None, log: Callable[[str], None]) -> Rule | None:
    """Return None where the model's own rule stands."""
    wanted, target = from_json(_Wanted, {"top": top, "precision": precision}, "the option"), run.model.target
    if top is None and precision is None:
        return None
    if top is not None and precision is not None:
        raise InputError("--top and --precision each say which nodes to flag.\nPass one of them.")
    if not isinstance(target, Classes) or (positive := target.positive_name) is None:
        raise InputError("--top and --precision flag the rarer of two classes, and this model has other labels.")
    (negative,) = {target.names[k] for k in target.learned} - {positive}
    threshold = None if wanted.precision is None else _threshold(run, positive, wanted.precision, log)

    if wanted.top:
        log(f"Flagging the {wanted.top:,} likeliest as {quoted(positive)}.")

    def rule(table: pd.DataFrame) -> pd.DataFrame:
        probabilities = table[f"probability_{positive}"]
        if threshold is None:
            flagged = probabilities.rank(method="first", ascending=False) <= wanted.top
        else:
            flagged = probabilities >= threshold
        return table.assign(prediction=np.where(flagged, positive, negative))

    return rule


def _threshold(run: Run, positive: str, precision: float, log: Callable[[str], None]) -> float:
    """Return the lowest probability from which the validation examples have the precision."""
    if HELD_OUT not in run.extras:
        raise InputError(
            f"--precision reads the run's {HELD_OUT}, and it has none as written.\nFit anew, or use --top."
        )
    table = as_frame(run.extras[HELD_OUT], "classification").query("split == 'validation'")
    is_right = (table["label"] == positive).groupby(table[f"probability_{positive}"])
    counts = is_right.agg(["sum", "size"]).sort_index(ascending=False).cumsum()
    reached = counts["sum"] / counts["size"]
    if not (reached >= precision).any():
        raise InputError(
            f"no threshold reaches a precision of {precision:g} on the validation labels. "
            f"The best is {reached.max() if len(reached) else 0:.3f}.\nAsk for less, or use --top."
        )
    threshold = reached.index[reached >= precision][-1]
    right, flagged = counts.loc[threshold]
    low, high = wilson(right / flagged, flagged)
    log(
        f"Flagging {quoted(positive)} from a probability of {threshold:.3g}. Of {counted(flagged, 'validation label')} "
        f"that high, {right / flagged:.0%} have it (95% interval {low:.0%} to {high:.0%}), "
        f"which is {right / counts['sum'].iloc[-1]:.0%} of those that do."
    )
    return float(threshold)
