import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from graphwright.graph.graph import Graph
from graphwright.targets.leakage_warnings import leakage_warnings

N = 600
ROWS = np.arange(N)
CLASSES = np.array(["ant", "bee", "cat", "dog", "elk"])
CODES = np.random.default_rng(0).integers(0, 5, N)
CATS = CODES == 2
SOURCES, TARGETS = np.random.default_rng(1).integers(0, N, (2, 4 * N))


@pytest.fixture
def random():
    return np.random.default_rng(2)


def linked(options=None, **columns):
    nodes = pd.DataFrame({"id": ROWS, "label": CLASSES[CODES], "x": np.random.default_rng(3).random(N)})
    return Graph.from_tables(nodes, pd.DataFrame({"source": SOURCES, "target": TARGETS, **columns}), **options or {})


def with_matrix(features, labels=CLASSES[CODES]):
    return Graph.from_scipy(scipy.sparse.csr_matrix((len(labels),) * 2), features, labels)


ONE_CLASS = {
    "a date for it alone": lambda r: np.where(CATS, [f"2024-03-{day:02}" for day in r.integers(1, 29, N)], ""),
    "a date for most of it": lambda r: np.where(CATS & (r.random(N) < 0.7), "2024-03-05", ""),
    "an amount for most of it": lambda r: CATS * (r.random(N) < 0.7) * r.normal(size=N),
    "blank for it alone": lambda r: np.where(CATS, np.nan, r.random(N)),
    "a code for it alone": lambda r: np.where(CATS, [f"case{row}" for row in ROWS], ""),
    "a remark for it alone": lambda r: np.where(CATS, [f"w{row} v{row}" for row in ROWS], ""),
    "a level": lambda r: np.where(CATS, "closed", r.choice(["new", "open", "late"], N)),
    "two levels": lambda r: np.where(CATS, r.choice(["closed", "void"], N), r.choice(["new", "open", "late"], N)),
    "a flag": lambda r: CATS,
    "a middle range": lambda r: np.where(CATS, 1, r.choice([0, 2], N)) + r.random(N),
    "a word": lambda r: [f"case {row} was {'blocked' if cat else 'seen'}" for row, cat in enumerate(CATS)],
    "a dimension": lambda r: list(np.column_stack([r.random(N), CATS + r.random(N)])),
}


@pytest.mark.parametrize("case", ONE_CLASS)
def test_a_column_that_gives_one_class_away(table, random, case):
    graph = table(label=CLASSES[CODES], noise=random.random(N), leak=ONE_CLASS[case](random))
    [warning] = leakage_warnings(graph, ROWS)
    assert warning.startswith('Column "leak" alone gives away class "cat"')
    assert warning.endswith("pass --ignore leak.")


def test_a_class_too_rare_for_a_sample_is_judged_on_every_node(table, random):
    n = 60_000
    rare = np.arange(n) < 12
    labels = np.where(rare, "fraud", random.choice(["a", "b"], n))
    graph = table(label=labels, exact=rare + random.random(n), shared=np.arange(n) < 25)
    assert [warning.split('"')[1:4:2] for warning in leakage_warnings(graph, np.arange(n))] == [["exact", "fraud"]]


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix])
@pytest.mark.parametrize(("leak", "finding"), [(CODES, "gives the label of 100%"), (CATS, 'gives away class "cat"')])
@pytest.mark.parametrize("filled", [0.05, 1])
def test_a_column_of_a_matrix(random, form, leak, finding, filled):
    matrix = random.random((N, 30)) * (random.random((N, 30)) < filled)
    matrix[:, 7] = leak
    [warning] = leakage_warnings(with_matrix(form(matrix)), ROWS)
    assert warning.startswith(f'Column "7" of the feature matrix (counted from 0) alone {finding}')
    assert "--ignore" not in warning


def test_many_leaks_get_few_warnings_and_the_worst_comes_first(table):
    warnings = leakage_warnings(table(label=CLASSES[CODES], **{f"c{k}": CATS for k in range(40)}, code=CODES), ROWS)
    assert len(warnings) == 6
    assert warnings[0].startswith('Column "code"')
    assert "36 more columns" in warnings[-1]


@pytest.mark.parametrize("n", [24, 60, 600])
@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.98, 0.02], [0.2] * 5])
def test_noise_and_merely_useful_columns_are_not_flagged(random, n, shares):
    labels = random.choice(len(shares), n, p=shares)
    noise = [random.normal(size=(n, 100)), random.random((n, 100)) < 0.03, random.integers(0, 4, (n, 100))]
    useful = random.normal(size=(n, 10)) + (labels == 1)[:, None]
    graph = with_matrix(np.hstack([*noise, useful]), labels)
    edges, types = random.integers(0, n, (2, 3 * n)), random.integers(0, 3, 3 * n)
    graph = replace(graph, edges=edges, edge_types=types, edge_weights=random.random(3 * n))
    assert leakage_warnings(graph, np.arange(n)) == []


@pytest.mark.parametrize(
    ("column", "values", "finding"),
    [
        ("type", CLASSES[CODES[SOURCES]], "the label of the source node"),
        ("label", CODES[TARGETS], "the label of the target node"),
        ("Relation", np.where(CATS[SOURCES], "refund", "sale"), 'the source node is in class "cat"'),
        ("type", CODES[SOURCES] == CODES[TARGETS], "have the same label"),
        ("weight", CODES[SOURCES] + np.random.default_rng(4).random(4 * N) / 2, "the label of the source node"),
        ("weight", np.where(CATS[TARGETS], -1, 1), 'the target node is in class "cat"'),
    ],
)
def test_an_edge_column_is_named_with_a_flag_that_leaves_it_out(column, values, finding):
    [warning] = leakage_warnings(linked(**{column: values}), ROWS)
    assert warning.startswith(f'Edge column "{column}" alone')
    assert finding in warning
    assert warning.endswith(f"pass --ignore {column}.")
    without = linked({"ignore": [column]}, **{column: values})
    assert (without.edge_types, without.edge_weights, len(without.classes)) == (None, None, 5)


def test_an_edge_column_that_marks_a_class_at_either_end():
    edges = np.stack([np.tile(ROWS, 2), np.append(np.roll(ROWS, 1), np.roll(ROWS, 2))])
    graph = replace(linked(), edges=edges, edge_types=CATS[edges].any(axis=0).astype(int))
    [warning] = leakage_warnings(graph, ROWS)
    assert 'a node at either end is in class "cat"' in warning


def test_an_edge_column_that_a_flag_named_or_that_has_no_name():
    graph = linked({"relation": "paid by"}, **{"paid by": CODES[SOURCES]})
    [warning] = leakage_warnings(graph, ROWS)
    assert shlex.split(warning.split("pass ")[1]) == ["--ignore", "paid by", "in", "place", "of", "--relation."]
    [warning] = leakage_warnings(replace(graph, reading={}), ROWS)
    assert warning.startswith("The edge type alone")
    assert "--ignore" not in warning


def test_only_the_labels_of_the_given_rows_are_read(random):
    rows = ROWS[: N // 3]
    shown = np.where(np.isin(ROWS, rows), random.integers(0, 5, N), CODES)
    graph = replace(linked(type=shown[SOURCES], weight=shown[TARGETS]), features=pd.DataFrame({"x": shown}))
    assert len(leakage_warnings(graph, ROWS[len(rows) :])) == 3
    assert leakage_warnings(graph, rows) == []
