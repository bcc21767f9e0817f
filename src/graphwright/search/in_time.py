"""A search on timed examples, which gets none that is later than those for validation."""

from dataclasses import replace

from graphwright.training.task import Task


def for_search(whole: Task) -> Task:
    """Return what a search may see of a task."""
    return whole.without_later_examples() if whole.inputs.store.is_timed else whole


def after_search(searched: Task, whole: Task) -> Task:
    """Return the task on every example again, with the device and the memory that the search had.

    Timed examples are then shown the validation labels too, of which they read those that are old enough.
    """
    if not whole.inputs.store.is_timed:
        return searched
    inputs = whole.inputs.showing(whole.train_and_validation)
    inputs.cache.allowance = searched.inputs.cache.allowance
    return replace(searched, inputs=inputs, train=whole.train, validation=whole.validation)
