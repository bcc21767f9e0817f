"""Sites and coordinators of one protocol must keep understanding each other, and all must understand `Hello`.

protocol-4/ holds `MESSAGES` and `OF_OTHER_TASKS` as they are encoded. Never write these files anew: a change needs
another protocol.
"""

import dataclasses
import json
from pathlib import Path

import pytest
import safetensors.numpy
import torch

from graphwright.evaluation.result import Gain
from graphwright.federation import messages as m
from graphwright.nn.architecture import Architecture, Layer
from graphwright.relational.sharing import HashedAggregate
from graphwright.targets.decision import Decision
from graphwright.targets.label_sets import LabelRule, LabelSets
from graphwright.targets.metric_state import ClassCounts, LabelCounts, NumberSums
from graphwright.targets.numbers import Numbers
from graphwright.targets.pooled_classes import ClassTotals
from graphwright.targets.pooled_numbers import Radius
from graphwright.targets.pooled_sets import Thresholds
from graphwright.targets.transform import Moments, Transform
from graphwright.training.config import TrainConfig

STORED = Path(__file__).parent / "protocol-4"

# Fields differ from their defaults and from each other, so that one that is dropped or swapped shows.
LAYERS = (Layer("gat", 2, "tanh", False, True, False, True, "layer"), Layer("gcn"))
NETWORK = Architecture(LAYERS, "max", 16, "relu", None, 0.1, 0.2, 0.3, "unit-sum", "apart", 7, True, ("pays",), True)
NETWORK = dataclasses.replace(NETWORK, edge_features=5, tables=12, label_paths=3)
TRAINING = TrainConfig(0.02, 0.001, "adagrad", 30, 9, "loss", 2, 64)
WEIGHTS = {"input.weight": torch.arange(6.0).reshape(2, 3) / 4, "classifier.bias": torch.tensor([-1.5, 2.0])}
TALLY = ClassCounts(torch.arange(9).int().reshape(3, 3), torch.arange(960).int().reshape(2, 2, 240) % 3, 12.5)
TRAIN = m.Train("candidate 3", 2, NETWORK, TRAINING, WEIGHTS, 4, 17, True, "darts", True, ("gcn", "gat"), True)
TRAINED = m.Trained(WEIGHTS, TALLY, torch.arange(23.0) / 8)
PART = m.Part(NETWORK, WEIGHTS, TRAINING, "trial 4", 1.5, 0.75, 0.25, True)
COLUMNS = {"columns": [{"name": "age", "kind": "number", "missing": True, "moments": [40, 51.0, 9.5]}]}
ENCODER = {"format": 1, "columns": [["vip", {"block": "boolean", "flag": True}]], "matrix": None, "sparse": False}
SCORES = {"validation": {"accuracy": 0.75}, "test": None}
GAIN = Gain(0.125, [0.0625, 0.1875], "better")
AGGREGATES = HashedAggregate("0123456789abcdef", 86400.0), HashedAggregate("fedcba9876543210")
KEY = m.SignedKey("bank-a", "0f" * 32, ("train", "test"), "-----BEGIN CERTIFICATE-----", "a1b2")
BYTES, MOMENT = torch.arange(5, dtype=torch.uint8), Moments(40, 5.5, 2.25, -1.5, True, 0.25)
SHARED = m.SharedModel("multilabel", ENCODER, ("art",), (0.25,), MOMENT, (1, 0), torch.eye(2), torch.ones(3, 1))
MESSAGES = [
    m.Hello(4),
    m.Begin("run-7", 5, "0.6/0.2/0.2", "classification", True, m.PrivacyBudget(2.5, 1e-7)),
    m.Describe(11, ("0123456789ab",)),
    m.Description(90, 40, 20, {"fraud": 12, "honest": 48}, COLUMNS, {"density": 0.25, "homophily": None}),
    m.Survey("tables"),
    m.Offer(("00000000ffffffff", "0123456789abcdef", "fedcba9876543210"), AGGREGATES),
    m.Agree(ENCODER, ClassTotals(("fraud", "honest"), (12, 48)), "macro_f1", "timed", AGGREGATES),
    m.Measurements(300, 4.5, 2.25, -0.125, True, False, ("pays", "calls")),
    TRAIN,
    TRAINED,
    m.TrainMany((TRAIN, m.Train("fedavg", 0, Architecture(()), TrainConfig(), {}, 1, 3, False))),
    m.TrainedMany((TRAINED, m.Trained({}, None, too_large=True))),
    m.Evolve(6, NETWORK, (("relu", "gcn"), ("elu", "gat")), WEIGHTS, 23),
    m.Evolved(WEIGHTS, (0.5, 0.25), (("elu", "gcn"),)),
    m.SearchAlone(13, 2.5, 40, True, False),
    m.Weigh((PART,), 29),
    m.Weighed((0.75, 0.25), (0.0, 1.0)),
    m.Keep("best", (PART,)),
    m.Adapt((PART,), 20, 19),
    m.Decide("result", 0.375, Decision((0.25, 0.75), 0)),
    m.Refit((PART,), 7.5, 31),
    m.Score(("best", "local")),
    m.Tallies({"best": TALLY}, {"local": TALLY}),
    m.Done(),
    m.Finish("gat → gcn", ("local",), True, False, 3),
    m.Finished({"all": 90, "train": 40, "validation": 20, "test": 30}, SCORES, {"local": SCORES}, True, 0.5, GAIN),
    m.Notice("left out"),
    m.Unprepared(),
    m.Failed("changed"),
    m.Outline("regression", {"columns": [{"name": "age", "kind": "number", "width": 0}]}, "tables", True),
    m.NewKey(),
    KEY,
    m.Group((KEY,)),
    m.Sum("Decide", "result", BYTES, 120, 4, 7, 96, 48),
    m.Masked(torch.tensor([-3, 2**31 - 1], dtype=torch.int32), BYTES),
    m.NoKey(),
    m.Release("gradient", 6.5, SHARED, 3, 1e-8),
    m.Conclude(SHARED, "macro_f1", m.SearchAlone(13, 2.5, 40, True, False), True, False),
]
MOMENTS = MOMENT, Moments(20, 6.5, 1.25, 0.5, False, 0.1)
SETS = LabelSets(("art", "law"), (0, 1), (12, 48), 60, (LabelRule(1.5, -0.25, 0.375), LabelRule(0.5, 0.125, 0.625)))
SUMS = NumberSums(torch.arange(25.0).double().reshape(5, 5) / 4, torch.arange(145).int() % 3, 17, 6.5)
OF_OTHER_TASKS = {
    "Description-numbers": m.Description(90, 40, 20, {}, COLUMNS, {}, "regression", MOMENTS, "edges", True),
    "Agree-numbers": m.Agree(ENCODER, Numbers(MOMENTS[0], Transform(0.5, 0.75, True, 2.5, 0.25), True, 1.5), "mae"),
    "Agree-sets": m.Agree(ENCODER, SETS, "roc_auc"),
    "Trained-numbers": m.Trained(WEIGHTS, SUMS),
    "Trained-sets": m.Trained(WEIGHTS, LabelCounts(torch.arange(8).int().reshape(2, 2, 2), TALLY.histogram, 3.5)),
    "Decide-numbers": m.Decide("result", 0.375, Radius(1.75)),
    "Decide-sets": m.Decide("result", 0.375, Thresholds((0.25, 0.125))),
}
BY_NAME = {type(message).__name__: message for message in MESSAGES} | OF_OTHER_TASKS


def kind(message):
    return type(message).__name__


def stored(name):
    return (STORED / f"{name}.safetensors").read_bytes()


def comparable(value):
    if dataclasses.is_dataclass(value):
        return kind(value), {field.name: comparable(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(comparable, value))
    return (value.dtype, value.tolist()) if isinstance(value, torch.Tensor) else value


def as_sent(content):
    """Read a message's fields without any of Graphwright's code."""
    arrays = safetensors.numpy.load(content)

    def resolve(item):
        return (arrays[item["$tensor"]].dtype, arrays[item["$tensor"]].tolist()) if "$tensor" in item else item

    return json.loads(arrays["json"].tobytes(), object_hook=resolve)


def test_every_kind_of_message_in_this_protocol_is_stored():
    kinds = {x.__name__ for x in (*m.Request.__args__, *m.Reply.__args__)}
    assert m.PROTOCOL == 4
    assert kinds == set(map(kind, MESSAGES))
    assert BY_NAME.keys() == {path.stem for path in STORED.iterdir()}


@pytest.mark.parametrize("name", BY_NAME)
def test_a_stored_message_decodes_to_its_values(name):
    assert comparable(m.decode(stored(name))) == comparable(BY_NAME[name])


@pytest.mark.parametrize("name", BY_NAME)
def test_a_message_is_encoded_with_the_stored_fields(name):
    assert as_sent(m.encode(BY_NAME[name])) == as_sent(stored(name))


def test_the_greeting_of_protocol_1_is_still_read_and_answered_in_its_form():
    greeting = (Path(__file__).parent / "protocol-1" / "Hello.safetensors").read_bytes()
    assert m.decode(greeting) == m.Hello(1) and as_sent(m.encode(m.Hello(1))) == as_sent(greeting)
