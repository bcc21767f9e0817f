import pandas as pd
from builders import with_split

from benchmarks import autoheg, loading, results
from graphwright import Graph
from graphwright.readers.synthetic import planted_classes

SHORT = {"shrink_epochs": 3, "final_epochs": 10, "operators": "gcn,sage,fagcn,gat,sgc"}


def test_table_4_from_one_supernet_equals_a_search_for_each_criterion(tmp_path, monkeypatch):
    graph = with_split(planted_classes(120, 0.3, 0))
    monkeypatch.setattr(autoheg, "_trials", lambda name: 2)
    monkeypatch.setattr(autoheg, "_PAPERS_WAY", autoheg._PAPERS_WAY | SHORT)
    found = []
    for row in autoheg.TABLES["selection"].values():
        monkeypatch.setattr(autoheg, "_RUNS", tmp_path / "shared")
        shared, settings = autoheg._selected(graph, "planted", row, 1)
        monkeypatch.setattr(autoheg, "_RUNS", tmp_path / "apart")
        apart, its_settings = autoheg._searched(graph, "planted", row, 0, 1)
        assert settings == its_settings
        assert shared.architecture_ == apart.architecture_
        assert shared.result_["scores"] == apart.result_["scores"]
        found.append(shared.result_["architecture"])
    assert len(set(found)) > 1


def test_criteria_share_a_cell_only_if_they_select_the_same_recipe(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "FOLDER", tmp_path)
    heterophily, loss, argmax = autoheg.TABLES["selection"].values()
    selections = {"heterophily": "one recipe", "validation-loss": "one recipe", "argmax": "another"}
    results.add("autoheg", "planted seed=0", {"settings": {"trials": 2}, "selections": selections})
    results.add("autoheg", heterophily.key("planted"), {"settings": heterophily.settings, "test": 80})
    settings = {"trials": 2, "recheck": "0", "selection": "validation-loss"}
    assert autoheg.measure(None, "planted", loss, 1) == {"settings": settings, "test": 80}
    assert autoheg._of_same_selection(None, "planted", argmax, 1) is None


def test_a_fixed_networks_best_trial_gives_way_if_it_collapses_when_trained_again(monkeypatch):
    accuracies = {0.05: [0.9, 0.3], 0.02: [0.7] * 10, 0.01: [0.8] * 10}  # on validation, by learning rate

    def retrained(graph, recipe, splits, jobs):
        for accuracy in accuracies[recipe["training"]["learning_rate"]]:
            yield {"architecture": "sage", "scores": {"validation": {"accuracy": accuracy}, "test": {"accuracy": 0.1}}}

    monkeypatch.setattr(autoheg, "_retrained", retrained)
    standings = {0.01: [0.8, -0.5], 0.1: None, 0.05: [0.9, -0.4], 0.02: [0.85, -0.6]}
    trials = [{"architecture": {}, "training": {"learning_rate": k}, "standing": x} for k, x in standings.items()]
    cell = autoheg.reliably_retrained(None, trials, jobs=1)
    assert (cell["recipe"]["training"], cell["passed_over"]) == ({"learning_rate": 0.02}, 1)
    assert cell["validation"]["splits"] == [70.0] * 10


def test_loading_is_measured_both_ways_on_copies_that_share_no_id(tmp_path):
    nodes = pd.DataFrame({"id": ["a", "b", "c"], "members": "cat dog", "definition": "a pet", "label": ["x", "y", "x"]})
    nodes.to_csv(tmp_path / "nodes.csv.gz", index=False)
    pd.DataFrame({"source": ["a", "b"], "target": ["b", "c"]}).to_csv(tmp_path / "edges.csv.gz", index=False)
    (copies := tmp_path / "copies").mkdir()
    loading.repeat_rows(tmp_path, 10, copies)
    graph = Graph.load(copies)
    assert (graph.n_nodes, graph.n_edges) == (30, 20)
    loading.baseline(copies)
    loading.graphwright(copies)
