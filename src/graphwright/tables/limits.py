"""The largest input that is accepted."""

from graphwright.base.errors import InputError

LIMITS = {
    "nodes": 20_000_000,
    "edges": 200_000_000,
    "rows": 200_000_000,  # of a linked table
    "columns": 20_000,
    "matrix columns": 1_000_000,
    "classes": 1_000,
    "labels": 1_000,  # different ones, in sets of labels
    "bytes of text": 8 * 2**30,
}

_REMEDIES = {
    "columns": "Store the features as a list column in Parquet, or in an .npz file.",
    "matrix columns": "Select or hash the features first.",
    "classes": "Name a column of classes with --label, or pass --task regression or --task multilabel.",
    "labels": "Keep the commonest labels, or merge some.",
    "bytes of text": "Save the table as Parquet.",
}


def check_limit(what: str, count: int, where: str) -> None:
    """Refuse more of ``what`` than its limit."""
    if count > LIMITS[what]:
        raise past_limit(what, where, f"{count:,}")


def past_limit(what: str, where: str, count: str = "too many") -> InputError:
    """Return the refusal of input past a limit, which need not be counted to its end."""
    remedy = _REMEDIES.get(what, "Work on a part of the graph.")
    return InputError(f"{where} has {count} {what}, and the limit is {LIMITS[what]:,}. {remedy}")
