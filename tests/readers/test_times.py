"""The times of rows and of labels, and the examples that follow from them."""

import datetime

import numpy as np
import pandas as pd
import pytest

from graphwright import Graph, InputError, TableOptions
from graphwright.graph.database import NEVER
from graphwright.graph.example_rows import examples_of
from graphwright.graph.fingerprint import fingerprint
from graphwright.graph.splits import make_split
from graphwright.graph.tasks import with_task
from graphwright.readers.arrays import check_consistent
from graphwright.readers.rows import read_rows, read_time
from graphwright.readers.synthetic_payments import dated_payments
from graphwright.tables.times import read_duration, write_time

DAY = 86_400
JANUARY_13, JANUARY_31 = 1_705_104_000, 1_706_659_200
EDGES = pd.DataFrame({"source": list("ab"), "target": list("bc")})
DATED = EDGES.assign(time=["2024-01-13", "2024-01-31"])
LABELS = pd.DataFrame(
    {
        "id": list("aabz"),
        "time": ["2024-02-12", "13 Jan 2024", "2024-01-13", "2024-02-12"],
        "label": ["1", "0", "0", ""],
        "split": ["test", "train", "train", ""],
    }
)


def times_of(cells, **options):
    graph = Graph.from_tables(None, EDGES.assign(time=cells), options=TableOptions(time="time", **options))
    return graph.database.tables["edges"].times.tolist(), graph


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-13", "2024-01-31 00:00:00"],
        ["2024-01-13T02:00:00+02:00", "2024-01-31T00:00:00Z"],
        ["13/01/2024", "31 Jan 2024"],
        ["1/13/24 12:00 AM", "1/31/24"],
        [20240113, 20240131],
        [datetime.date(2024, 1, 13), datetime.date(2024, 1, 31)],
        pd.to_datetime(["2024-01-13", "2024-01-31"], utc=True).tz_convert("Asia/Tokyo"),
        *([JANUARY_13 * ticks, JANUARY_31 * ticks] for ticks in (1, 10**3, 10**6, 10**9)),
        ["1,705,104,000", "1706659200.0"],
    ],
)
def test_dates_are_the_same_however_they_are_written(cells):
    times, graph = times_of(cells)
    assert times == [JANUARY_13, JANUARY_31] and graph.database.clock == "dates"


def test_fractions_of_a_second_and_counters_are_kept():
    assert times_of(["2024-01-13 00:00:00.25", "13 Jan 2024 00:00:00.5"])[0] == [JANUARY_13 + 0.25, JANUARY_13 + 0.5]
    times, graph = times_of(["3", "4,5"])
    assert times == [3, 4.5] and graph.database.clock == "numbers"
    assert write_time(JANUARY_13 + 60, "dates") == "2024-01-13 00:01:00" and write_time(3, "numbers") == "3"


def test_missing_times_are_counted_and_never_known():
    for cell, words in (("\\N", "1 blank time"), ("2024-02-30", "1 unreadable time")):
        times, graph = times_of(["2024-01-13", cell])
        assert times == [JANUARY_13, NEVER] and words in graph.warnings[0]
    with pytest.raises(InputError, match='"06:00" in column "time" is not a time'):
        times_of(["06:00", "07:00"])


def test_an_ambiguous_date_needs_its_order():
    with pytest.raises(InputError, match="--date-order"):
        times_of(["01/02/2024", "01/03/2024"])
    times, graph = times_of(["01/02/2024", "01/03/2024"], date_order="mdy")
    later = Graph.from_tables(None, EDGES.assign(time=["01/02/2024", "01/03/2024"]), reading=graph.reading)
    assert times[1] - times[0] == DAY and later.database.tables["edges"].times.tolist() == times


def test_dates_beside_counters_and_an_unknown_column_are_refused():
    with pytest.raises(InputError, match="are counters, and those in the labels are dates"):
        Graph.from_tables(None, EDGES.assign(time=[1, 2]), labels=LABELS, time="time")
    with pytest.raises(InputError, match='no column "when"'):
        Graph.from_tables(None, DATED, time="edges.when")
    with pytest.raises(InputError, match="held the time in training"):
        Graph.from_tables(None, EDGES, reading=Graph.from_tables(None, DATED, time="time").reading)


def test_rows_inherit_the_latest_time_of_those_they_refer_to():
    tables = {
        "drivers": pd.DataFrame({"id": [1, 2], "born": "1990-01-31", "label": ["a", "b"]}),
        "races": pd.DataFrame({"id": [1, 2], "date": ["2024-01-13", "2024-01-31"]}),
        "results": pd.DataFrame({"id": [1, 2, 3], "race_id": [2, 1, 9], "driver_id": [1, 2, 1]}),
        "laps": pd.DataFrame({"result_id": [2, 1], "speed": 1.5}),
    }
    times = {name: table.times for name, table in Graph.from_tables(tables, time="races.date").database.tables.items()}
    assert times["drivers"] is None and times["results"].tolist() == [JANUARY_31, JANUARY_13, NEVER]
    assert times["laps"].tolist() == [JANUARY_13, JANUARY_31]
    (warning,) = Graph.from_tables(tables).warnings
    assert 'Column "date"' in warning and '--time "races.date"' in warning


def test_a_date_without_the_flag_gets_a_warning_that_can_be_answered():
    nodes = pd.DataFrame({"id": list("abc"), "born": "1990-01-31", "screen_time": 3, "label": list("xyx")})
    graph = Graph.from_tables(nodes, EDGES)
    assert graph.database is None and '--kind "nodes.born=date"' in graph.warnings[0]
    assert not Graph.from_tables(nodes, EDGES, kinds={"nodes.born": "date"}).warnings
    assert '--time "edges.time"' in Graph.from_tables(None, DATED, labels=LABELS).warnings[0]


def test_labels_without_times_beside_timed_tables_get_a_warning_if_they_seem_meant_to_have_them():
    def warnings(nodes, **keywords):
        return " ".join(Graph.from_tables(nodes, DATED, time="time", **keywords).warnings)

    plain = pd.DataFrame({"id": list("abc"), "label": list("xyx")})
    dated = plain.assign(cutoff="2024-01-20")
    assert '--time "nodes.cutoff"' in warnings(dated) and "--labels FILE" in warnings(dated)
    assert "--label-delay does nothing" in warnings(plain, label_delay="28d")
    assert warnings(plain) == warnings(plain.assign(born="1990-01-31")) == ""
    assert warnings(dated, kinds={"cutoff": "date"}) == ""


def test_a_column_of_dates_is_not_offered_as_the_label():
    labels = LABELS.rename(columns={"time": "As Of", "label": "Churned"}).assign(**{"As Of": "2024-02-12"})
    with pytest.raises(InputError, match=r'--time "labels\.As Of"'):
        Graph.from_tables(None, DATED, labels=labels, time="time")
    with pytest.raises(InputError, match=r'--label one of: "Churned", "Reason"\.'):
        Graph.from_tables(None, DATED, labels=labels.assign(Reason="price"), time="time")


def test_timed_labels_are_examples():
    graph = Graph.from_tables(None, DATED, labels=LABELS, time="time")
    check_consistent(graph)
    assert graph.ids.tolist() == list("abcz") and graph.labels.tolist() == [1, 0, -1, -1]
    assert graph.reading["label_delay"] == 30 * DAY and not graph.warnings
    rows, nodes, times, written = examples_of(graph)
    assert (nodes.tolist(), rows.ids.tolist(), rows.labels.tolist()) == ([0, 0, 1, 3], list("aabz"), [1, 0, 0, -1])
    assert times[1] == JANUARY_13 and written.tolist() == LABELS["time"].tolist() and rows.n_edges == 0
    assert make_split(rows, "split", 0).train.tolist() == [1, 2]
    numbers = with_task(graph, "regression")
    assert numbers.timed_labels.labels[:3].tolist() == [1, 0, 0] and numbers.labels[0] == 1
    assert graph.subgraph([1, 3]).timed_labels.nodes.tolist() == [0, 1]
    assert fingerprint(graph) != fingerprint(Graph.from_tables(None, DATED, labels=LABELS, time="time", label_delay=0))


def test_labels_that_repeat_a_node_need_different_times():
    with pytest.raises(InputError, match="earlier row at the same time"):
        Graph.from_tables(None, DATED, labels=LABELS.assign(time="2024-01-13"), time="time")
    dated = LABELS.rename(columns={"time": "cutoff"})
    with pytest.raises(InputError, match=r'--time "labels\.cutoff"'):
        Graph.from_tables(None, DATED, labels=dated, time="time")
    assert len(Graph.from_tables(None, DATED, labels=dated, time=["time", "labels.cutoff"]).timed_labels) == 4
    assert Graph.from_tables(None, EDGES, labels=LABELS[1:], ignore="labels.time").database is None


def test_a_timed_node_is_an_example_at_its_own_time():
    events = pd.DataFrame({"step": ["1", "2.50", ""], "card": list("aab"), "label": list("xyx")})
    graph = Graph.from_tables(events, links="card", time="step")
    rows, _, times, written = examples_of(graph)
    assert (times.tolist(), written.tolist(), rows.labels.tolist()) == ([1, 2.5, NEVER], ["1", "2.50", ""], [0, 1, -1])
    assert graph.reading["label_delay"] is None and read_time(graph, "2").nodes.tolist() == [0]
    assert read_rows(graph, pd.DataFrame({"id": [1]})).times.tolist() == [2.5]


@pytest.mark.parametrize(
    ("text", "clock", "duration"),
    [("90d", "dates", 90 * DAY), ("2 Weeks", "dates", 14 * DAY), ("1d 12h", "dates", 1.5 * DAY), ("7", "numbers", 7)],
)
def test_durations(text, clock, duration):
    assert read_duration(text, clock) == duration


@pytest.mark.parametrize(("text", "clock"), [("90", "dates"), ("3m", "dates"), ("-1d", "dates"), ("9d", "numbers")])
def test_a_doubtful_duration_is_refused(text, clock):
    with pytest.raises(InputError, match="--label-delay"):
        read_duration(text, clock)


@pytest.mark.parametrize("text", ["time;id\n31/01/2024;b\n2024-01-13;a\n", "b,2024-01-31\na,1/13/2024\n"])
def test_rows_to_predict(text, tmp_path):
    graph = Graph.from_tables(None, DATED, labels=LABELS, time="time")
    (tmp_path / "rows.csv").write_text(text)
    rows, nodes, times, _ = read_rows(graph, tmp_path / "rows.csv")
    assert (nodes.tolist(), times.tolist()) == ([1, 0], [JANUARY_31, JANUARY_13]) and not rows.labelled.any()


def test_rows_and_times_that_cannot_be_predicted():
    graph = Graph.from_tables(None, DATED, labels=LABELS, time="time")
    assert read_time(graph, datetime.date(2024, 1, 31)).times.tolist() == [JANUARY_31] * 4
    for rows, words in (
        ({"id": ["a", "q"], "time": "2024-01-31"}, 'row 2: node "q"'),
        ({"id": ["a", "b"], "time": ["2024-01-31", ""]}, "row 2.* is not a time"),
        ({"id": ["a"], "time": [5]}, "counters"),
        ({"id": ["a"]}, "--at"),
    ):
        with pytest.raises(InputError, match=words):
            read_rows(graph, pd.DataFrame(rows))
    with pytest.raises(InputError, match="the graph has none"):
        read_time(Graph.from_tables(None, EDGES), "2024-01-31")


def test_the_generated_payments_load_from_files_as_from_frames(tmp_path):
    tables = dated_payments(400)
    for name, table in zip(("nodes", "edges", "labels"), tables, strict=True):
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    graph = Graph.load(tmp_path, time="time")
    framed = Graph.from_tables(tables.accounts, tables.payments, labels=tables.labels, time="time")
    assert np.array_equal(graph.database.tables["edges"].times, framed.database.tables["edges"].times)
    assert graph.timed_labels.written.tolist() == framed.timed_labels.written.tolist() and not graph.warnings
    assert 0.02 < (graph.timed_labels.labels == 0).mean() < 0.05 and graph.reading["label_delay"] == 30 * DAY
    assert fingerprint(Graph.load(tmp_path, reading=graph.reading)) == fingerprint(graph)
