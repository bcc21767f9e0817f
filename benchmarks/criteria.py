"""What each selection criterion takes from one supernet, so that Auto-HeG's Table 4 trains it only once."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from unittest.mock import patch

from graphwright.base.files import write_atomically
from graphwright.base.records import to_json
from graphwright.nn.supernet import Supernet
from graphwright.runtime.context import RunContext
from graphwright.search.selection import discretise
from graphwright.search.settings import AutoHegSettings
from graphwright.search.trial import Recipe
from graphwright.training.task import Task

CRITERIA = ("heterophily", "validation-loss", "argmax")


@contextmanager
def noting_selections(path: Path) -> Iterator[None]:
    """Have a search write the recipe that each criterion selects to a JSON file. Its own course is unchanged."""

    def note_and_select(supernet: Supernet, task: Task, selection: str, context: RunContext) -> dict:
        recipes = {}
        for criterion in CRITERIA:
            copy = deepcopy(supernet)
            discretise(copy, task, criterion, RunContext())
            recipes[criterion] = to_json(Recipe(copy.derive(), AutoHegSettings().training))
        write_atomically(path, json.dumps(recipes).encode())
        return discretise(supernet, task, selection, context)

    with patch("graphwright.search.autoheg.discretise", note_and_select):
        yield
