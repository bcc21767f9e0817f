"""Every name that was released keeps working. Add to these lists at a release, and never take from them."""

import dataclasses
import inspect

import pytest
import typer.main

import graphwright.consortium
from graphwright import FederatedClassifier, InputError, NodeClassifier
from graphwright.cli import app

EXPORTS = (
    "FederatedClassifier FederatedRegressor Graph InputError NodeClassifier NodeRegressor TableOptions describe "
    "write_report"
)
ATTRIBUTES = {
    "Graph": "ids features labels classes edges directed edge_weights edge_types edge_type_names n_nodes n_edges "
    "splits notes reading warnings task labelled database timed_labels",
    "NodeRegressor": "result_ architecture_ network_ reading_",
    "NodeClassifier": "classes_ result_ architecture_ network_ reading_ ensemble_",
    "FederatedClassifier": "sites_ result_",
}
# The parameters before the star may be passed by position.
CALLS = {
    "Graph.load": "source * label task directed options reading",
    "Graph.from_tables": "nodes edges * labels label id source target weight relation ignore kinds directed options "
    "reading task table links time label_delay",
    "Graph.from_pyg": "data * task table",
    "Graph.from_networkx": "graph label * options task",
    "Graph.from_scipy": "adjacency features labels * task",
    "Graph.subgraph": "self rows *",
    "TableOptions": "* id source target label ignore kinds weight relation directed unknown_nodes duplicate_ids "
    "decimal date_order separator encoding sheet node_header edge_header labels unlabelled task table links time "
    "label_delay",
    "NodeClassifier": "method * time_limit metric seed jobs device settings architecture llm memory_limit cluster",
    "NodeClassifier.fit": "self graph split * out resume overwrite progress log started",
    "NodeClassifier.predict": "self graph * rows at fresh_labels",
    "NodeClassifier.predict_proba": "self graph * rows at fresh_labels",
    "NodeClassifier.save_predictions": "self path graph * overwrite log rows at fresh_labels top precision",
    "NodeClassifier.predict_frame": "self graph * rows at fresh_labels top precision",
    "NodeClassifier.evaluate": "self graph * rows fresh_labels new_nodes out overwrite",
    "NodeClassifier.score": "self graph * rows fresh_labels new_nodes",
    "NodeClassifier.scorer": "self graph * fresh_labels",
    "NodeClassifier.explain": "self graph node * at outcome fresh_labels",
    "NodeClassifier.get_params": "self deep *",
    "NodeClassifier.clone": "self *",
    "NodeClassifier.inputs": "self graph *",
    "NodeClassifier.leaderboard": "self *",
    "NodeClassifier.save": "self path * overwrite",
    "NodeClassifier.load": "path * jobs memory_limit",
    "NodeRegressor": "method * time_limit metric seed jobs device settings architecture llm memory_limit cluster",
    "NodeRegressor.fit": "self graph split * out resume overwrite progress log started",
    "NodeRegressor.predict": "self graph * rows at fresh_labels",
    "NodeRegressor.predict_interval": "self graph * rows at fresh_labels",
    "FederatedRegressor.predict": "self graph site *",
    "FederatedRegressor.predict_interval": "self graph site *",
    "FederatedClassifier": "controller * llm clients partition time_limit metric seed jobs device settings "
    "memory_limit secure epsilon delta",
    "FederatedClassifier.fit": "self graphs split * out resume overwrite progress log started",
    "FederatedClassifier.predict": "self graph site *",
    "FederatedClassifier.predict_proba": "self graph site *",
    "FederatedClassifier.leaderboard": "self *",
    "FederatedClassifier.save": "self path * overwrite",
    "FederatedClassifier.load": "path * jobs memory_limit",
    "describe": "graph *",
    "write_report": "run *",
    "consortium.create": "sites address out *",
    "consortium.coordinate": "kit * log",
    "consortium.connect": "kit * min_sites site_timeout task",
    "consortium.join": "kit graph out * jobs device memory_limit overwrite secure epsilon delta log",
}

READING = (
    "nodes edges id label ignore kind source target weight relation directed undirected duplicate-ids unknown-nodes "
    "decimal date-order separator encoding sheet node-header edge-header labels unlabelled "
    "task table link time label-delay"
)
WRITING = f"{READING} out overwrite jobs memory-limit"
SEARCHING = f"{WRITING} resume json time-limit split metric set llm seed device"
FLAGS = {
    "demo": "out",
    "inspect": f"{READING} json",
    "fit": f"{SEARCHING} method architecture cluster",
    "predict": f"{WRITING} rows at fresh-labels top precision",
    "evaluate": f"{WRITING} json rows fresh-labels new-nodes",
    "explain": f"{WRITING} json node at outcome fresh-labels",
    "serve": f"{READING} fresh-labels jobs memory-limit host port",
    "report": "",
    "warm-up": "",
    "federate": f"{SEARCHING} controller clients partition kit min-sites site-timeout secure epsilon delta",
    "consortium": "address out",
    "coordinate": "",
    "join": f"{WRITING} device secure epsilon delta",
}

NETWORK = "direction scaling width dropout input_dropout learning_rate weight_decay layers"
TRAINED = f"{NETWORK} epochs patience trials batch tuning text_model"
SEARCHED = f"{TRAINED} operators hops hop_limit"
SETTINGS_OF_METHODS = {
    "auto": "trials ensemble labels trees search supernet prune text_model positions",
    "autoheg autoheg-paper sane sane-hete": f"{SEARCHED} gumbel shrink_rounds shrink_epochs drop final_epochs "
    "selection searches recheck",
    "graphnas snag llm random evolution": f"{SEARCHED} macro iterations candidates candidate_epochs prompt temperature",
    "gcn sage gat gin sgc arma appnp gcnii mlp gprgnn fagcn mixhop h2gcn acm deep_gcn": TRAINED,
    "linear": f"{TRAINED} labels",
    "lightgbm": "labels text_model",
}
METHODS = {method: names for methods, names in SETTINGS_OF_METHODS.items() for method in methods.split()}
SETTINGS_OF_AN_ARCHITECTURE = (
    "learning_rate weight_decay optimiser epochs patience keep validate_every batch trials text_model"
)
SETTINGS_OF_A_FEDERATION = (
    f"{NETWORK} heterophilic shared aggregation optimiser_at local_steps rounds patience candidate_rounds iterations "
    "candidates finalists warm_start ensemble fine_tune baselines networks beta prompt temperature group_size"
)
CHOICES = [
    (NodeClassifier, "metric", "accuracy balanced_accuracy macro_f1 roc_auc average_precision"),
    (FederatedClassifier, "controller", "evolution random rl"),
    (FederatedClassifier, "partition", "louvain metis dirichlet"),
]


def missing(names, present):
    return [name for name in names.split() if name not in present]


def unknown_settings(names, build):
    """Give each setting a value that none takes, and return those of which the name is refused, not the value."""

    def is_unknown(name):
        with pytest.raises(InputError) as caught:
            build({name: {"no": "value"}})
        return "unknown setting" in str(caught.value)

    return [name for name in [*names.split(), "never_released"] if is_unknown(name)]


def test_the_exports():
    assert missing(EXPORTS, graphwright.__all__) == []
    assert all(callable(getattr(graphwright, name)) for name in EXPORTS.split()) and graphwright.__version__


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_the_attributes(name):
    kind = getattr(graphwright, name)
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    assert missing(ATTRIBUTES[name], [*dir(kind), *(field.name for field in fields)]) == []


@pytest.mark.parametrize("name", CALLS)
def test_a_released_call_still_binds(name):
    kind, _, method = name.partition(".")
    signature = inspect.signature(getattr(getattr(graphwright, kind), method) if method else getattr(graphwright, kind))
    positional, keywords = (part.split() for part in CALLS[name].split("*"))
    assert missing(" ".join(keywords), signature.parameters) == []
    bound = signature.bind(*positional, **{keyword: keyword for keyword in keywords})
    assert bound.arguments == {parameter: parameter for parameter in (*positional, *keywords)}


@pytest.mark.parametrize("command", FLAGS)
def test_the_commands_and_their_flags(command):
    options = typer.main.get_command(app).commands[command].params
    flags = [flag[2:] for option in options for flag in (*option.opts, *option.secondary_opts) if flag[:2] == "--"]
    assert missing(FLAGS[command], flags) == []


def test_the_version_flag():
    assert any("--version" in option.opts for option in typer.main.get_command(app).params)


@pytest.mark.parametrize("method", METHODS)
def test_the_methods_and_their_settings(method):
    def build(settings):
        return NodeClassifier(method, llm="any" if method == "llm" else None, settings=settings)

    assert unknown_settings(METHODS[method], build) == ["never_released"]


def test_the_settings_of_a_given_architecture():
    def build(settings):
        return NodeClassifier(architecture={"architecture": {"layers": []}}, settings=settings)

    assert unknown_settings(SETTINGS_OF_AN_ARCHITECTURE, build) == ["never_released"]


def test_the_settings_of_a_federation():
    def build(settings):
        return FederatedClassifier("llm", llm="any", settings=settings)

    assert unknown_settings(SETTINGS_OF_A_FEDERATION, build) == ["never_released"]


@pytest.mark.parametrize(("kind", "keyword", "names"), CHOICES)
def test_the_names_to_choose_from(kind, keyword, names):
    for name in names.split():
        kind(**{keyword: name})
    with pytest.raises(InputError, match="never_released"):
        kind(**{keyword: "never_released"})
