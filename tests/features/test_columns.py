"""What a column is taken to hold."""

import numpy as np
import pandas as pd
import pytest
from builders import column_of

from graphwright.base.wording import summarised_columns

VECTORS = np.array([[0.5, -1.25, 0.0], [0.0, 0.0, 2.0], [3.0, 0.125, 1.0]])


def spark_struct(row):
    indices = np.flatnonzero(row)
    if len(indices) == len(row):
        return {"type": 1, "size": None, "indices": None, "values": row}
    return {"type": 0, "size": float(len(row)), "indices": indices, "values": row[indices]}


SPELLINGS = {
    **{name: lambda row, mark=mark: mark.join(map(str, row)) for name, mark in {"spaces": " ", "bars": "|"}.items()},
    "Neo4j": lambda row: ";".join(map(str, row)),
    "DGL": lambda row: ",".join(map(str, row)),
    "decimal commas": lambda row: ";".join(map(str, row)).replace(".", ","),
    "Postgres": lambda row: "{" + ",".join(map(str, row)) + "}",
    "R": lambda row: f"c{tuple(row.tolist())}",
    "tuple": lambda row: str(tuple(row.tolist())),
    "NumPy scalars": lambda row: str(list(row)),
    "NumPy array": lambda row: repr(row.astype(np.float32)),
    "tensor": lambda row: f"tensor({row.tolist()})",
    "Spark struct": spark_struct,
    "Spark text": lambda row: f"(3,{np.flatnonzero(row).tolist()},{row[row != 0].tolist()})",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_an_embedding_however_it_is_written(table, spelling):
    column = column_of(table(x=[*map(SPELLINGS[spelling], VECTORS), None]), "x")
    assert column.guess().kind == "embedding"
    np.testing.assert_array_equal(column.vectors(), [*VECTORS, [np.nan] * 3])


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["0 1 1 0", "1 1 0 0", "0 0 0 1"], "embedding"),
        (["3;17;22", "4;17;9", "3;5;8"], "tokens"),
        (["250.1;401.9", "250.1", "272.4;401.9;250.1"], "tokens"),
        (["250.1;401.9", "401.9;272.4", "272.4;250.1"] * 5, "tokens"),
        (["1,234.5", "2,000.25", "3,100.5"], "number"),
        (["N", "F", "N"], "category"),
        (["t", "y", "t"], "category"),
        (["Y", "N", "yes"], "boolean"),
        (["T", "F", "T"], "boolean"),
        (["007", "NA", "012"], "category"),
        (["0", "NA", "12"], "number"),
    ],
)
def test_kinds_that_look_alike(table, cells, kind):
    assert column_of(table(x=cells), "x").guess().kind == kind


def test_a_columns_own_decimal_mark_beats_its_neighbours(read):
    graph = read("id;a;b;c\nx;0,5;0.25;1,234\ny;NA;1.125;7\n", decimal=",")
    values = pd.DataFrame({name: column_of(graph, name).numbers() for name in "abc"})
    np.testing.assert_array_equal(values, [[0.5, 0.25, 1.234], [np.nan, 1.125, 7]])


def test_many_columns_of_a_kind_are_summed_up():
    columns = [(f"w{k}", "boolean", "yes or no") for k in range(1500)] + [("size", "number", "from 1 to 2")]
    assert summarised_columns(columns) == [*columns[:5], columns[-1], ("1,495 more", "boolean", 'from "w5" to "w1499"')]
    assert summarised_columns(columns[-20:]) == columns[-20:]
