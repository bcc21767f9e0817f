"""The parts of secure aggregation: masks, fixed-point numbers, the table of names, and a site's door."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import torch
from federation.secure_sites import kit_for, looks_random
from hypothesis import given, settings
from hypothesis import strategies as st

from graphwright import InputError
from graphwright.features.summed_columns import figures, key_of
from graphwright.federation import messages
from graphwright.federation.channel import InProcessChannel
from graphwright.federation.secure import descriptions, summands
from graphwright.federation.secure.fixed_point import from_words, to_words
from graphwright.federation.secure.groups import groups_of
from graphwright.federation.secure.identities import KitIdentity, LocalIdentity
from graphwright.federation.secure.masking import Masking
from graphwright.federation.secure.summands import Summand, Total
from graphwright.federation.secure.summing import Summing
from graphwright.nn.architecture import Architecture
from graphwright.targets.metric_state import ClassCounts
from graphwright.targets.pooled_numbers import pooled_moments
from graphwright.targets.transform import Moments
from graphwright.training.config import TrainConfig

quick = settings(max_examples=25, derandomize=True, deadline=None, database=None)
ASK = messages.Score(())


class Holder:
    parts = ("train", "validation")

    def __init__(self, summand):
        self.held, self.asked = summand, 0

    def outline(self):
        return messages.Outline("classification", {"columns": []})

    def summand(self, request, asked, group):
        self.asked += 1
        return self.held


def doors_to(held):
    keys = {}
    return [Masking(str(k), LocalIdentity(str(k), keys), "run", Holder(x)) for k, x in enumerate(held)]


def total_of(held, by_name=False):
    summing = Summing(InProcessChannel([door.handle for door in doors_to(held)]), None, 0)
    return summing.totals([ASK], by_name=by_name)[0]


def introduced(doors):
    group = messages.Group(tuple(door.handle(messages.NewKey()) for door in doors))
    for door in doors:
        door.handle(group)
    return group


def numbered(number, request=ASK):
    return replace(messages.Sum.of(request, 0, 3), number=number)


@quick
@given(st.integers(3, 9), st.integers(0, 40_000), st.floats(-6, 2), st.integers(0, 99))
def test_the_masked_mean_of_gradients_is_the_plain_one_up_to_rounding(sites, size, magnitude, seed):
    random = np.random.default_rng(seed)
    values = (random.uniform(-1, 1, (sites, size)) * 10**magnitude).astype(np.float32)
    shares = random.dirichlet(np.ones(sites))
    total = total_of([Summand([to_words(x, 128.0, share)]) for x, share in zip(values, shares, strict=True)])
    assert np.allclose(
        from_words(total.words(size), 128.0), shares @ values, rtol=0, atol=6e-8 * sites + 10**magnitude / 1e6
    )


@quick
@given(st.lists(st.lists(st.floats(-1e200, 1e200), min_size=4, max_size=4), min_size=3, max_size=7))
def test_the_masked_sum_of_numbers_of_any_size_is_the_plain_one(numbers):
    expected = [float(sum(map(Fraction, column))) for column in zip(*numbers, strict=True)]
    assert total_of([Summand(numbers=x) for x in numbers]).numbers(4) == pytest.approx(expected, rel=1e-15, abs=1e-150)


@quick
@given(st.lists(st.dictionaries(st.text(max_size=70), st.integers(-9, 10**9), max_size=80), min_size=3, max_size=6))
def test_named_numbers_add_up_whatever_names_each_site_has(sites):
    expected = {name: sum(site.get(name, 0) for site in sites) for site in sites for name in site}
    assert total_of([Summand(named=site) for site in sites], by_name=True).named == expected


def test_a_name_past_the_limit_is_refused():
    with pytest.raises(InputError, match="names too long"):
        total_of([Summand(named={"x" * 20_000: 1}), Summand(), Summand()], by_name=True)


@quick
@given(st.lists(st.lists(st.floats(-1e40, 1e40), max_size=5), min_size=3, max_size=3), st.floats(-1e9, 1e9))
def test_summed_moments_are_the_pooled_ones_and_equal_labels_have_no_variance(sites, constant):
    def summed(parts):
        sites = [messages.Description(1, 0, 0, {}, {}, {}, moments=(x, x)) for x in parts]
        named = [descriptions.of_description(x, descriptions.dither_from(str(k))) for k, x in enumerate(sites)]
        total = total_of([Summand(named=x) for x in named], by_name=True)
        return descriptions.description_from(total.named, [Holder(None).outline()], "regression").moments[0]

    parts = [Moments.of(np.array(x)) for x in sites]
    found, expected = summed(parts), pooled_moments(parts)
    assert (found.count, found.has_negative) == (expected.count, expected.has_negative)
    assert found.variance == pytest.approx(expected.variance, rel=1e-6, abs=1e-20 * expected.mean**2 + 1e-100)
    assert summed([Moments.of(np.full(k, round(constant, 6))) for k in (1, 3, 7)]).variance == 0


def test_summed_moments_have_no_last_digits_that_tell_of_a_site():
    """The site's size times its mean would be a whole number, but for a rounding error that depends on the size."""
    summary = {"columns": [{"name": "age", "kind": "number", "moments": [1873, 5563 / 1873, 0.9]}]}
    first, again, other = (figures(summary, descriptions.dither_from(x))[f"{key_of('age')} moments 1"] for x in "aab")
    assert first == again != other and 1e-9 < abs(first - 5563) < 1e-3


def test_every_sum_but_the_whole_one_is_noise():
    doors = doors_to([Summand([np.zeros(5000, np.uint32)])] * 4)
    introduced(doors)
    words = [door.handle(numbered(1)).words.numpy() for door in doors]
    for left_out in range(4):
        assert looks_random(words[left_out]) and looks_random(sum(words) - words[left_out])
    assert sum(words).tolist() == [4, *[0] * 5000]


@pytest.mark.parametrize(
    "other", [numbered(1, messages.Score(("other",))), replace(numbered(1), training_nodes=10**18)]
)
def test_masks_cancel_only_if_all_sites_got_the_same_request(other):
    doors = doors_to([Summand([np.zeros(5000, np.uint32)])] * 3)
    introduced(doors)
    asked = numbered(1), numbered(1), other
    assert looks_random(sum(door.handle(x).words.numpy() for door, x in zip(doors, asked, strict=True)))


def test_a_repeated_round_has_new_masks_and_a_number_serves_once():
    door, *others = doors_to([Summand([np.zeros(5000, np.uint32)])] * 3)
    group = introduced([door, *others])
    first, second = (door.handle(numbered(number)).words.numpy() for number in (1, 2))
    assert looks_random(first - second) and door.contributor.asked == 1
    door.handle(group)
    with pytest.raises(InputError, match="mask that this site has used"):
        door.handle(numbered(2))
    introduced([door, *others])
    assert looks_random(door.handle(numbered(1)).words.numpy() - first)


@pytest.mark.parametrize("reply", [messages.Trained({}, None, too_large=True), None])
def test_a_site_without_an_answer_spoils_the_sum_of_the_others(reply):
    blank = ClassCounts.of(np.zeros(0, int), np.zeros((0, 2)), np.zeros(0, int))
    weights = {"w": torch.zeros(3000)}
    request = messages.Train("job", 0, Architecture(()), TrainConfig(), weights, 1, 0, True, "gradient")
    failed = reply or messages.Trained({"w": torch.full((3000,), torch.inf)}, blank)
    replies = failed, messages.Trained(weights, blank), messages.Trained(weights, blank)
    parts = [summands.of_trained(request, x, 1 / 3, blank) for x in replies]
    assert looks_random(total_of(parts).words(3002)[2:])
    found = summands.trained_from(total_of(parts), request, blank)
    assert found.too_large if reply else found.weights["w"].isnan().all()


def test_a_short_sum_is_an_error():
    with pytest.raises(ValueError, match="too short"):
        Total(np.zeros(2, np.uint32), [], {}).words(3)


def door_with(name, folder, authority="authority", run="run"):
    return Masking(name, KitIdentity(kit_for(name, folder, authority)), run, Holder(Summand()))


@pytest.mark.parametrize(
    ("third", "message"),
    [
        (lambda folder, a, b: [], "at least three sites"),
        (lambda folder, a, b: [b], "named a site twice"),
        (lambda folder, a, b: [replace(b, site="c")], "has not signed"),
        (lambda folder, a, b: [door_with("c", folder, "another").handle(messages.NewKey())], "has not signed"),
        (lambda folder, a, b: [door_with("c", folder, run="old").handle(messages.NewKey())], "has not signed"),
        (lambda folder, a, b: [replace(door_with("c", folder).handle(messages.NewKey()), key=a.key)], "has not signed"),
        (lambda folder, a, b: [door_with("hub", folder).handle(messages.NewKey())], "has not signed"),
        (lambda folder, a, b: [door_with("coordinator@x.invalid", folder).handle(messages.NewKey())], "has not signed"),
    ],
)
def test_a_site_masks_only_with_two_other_sites_of_its_consortium(third, message, tmp_path):
    door = door_with("a", tmp_path)
    keys = [door.handle(messages.NewKey()), door_with("b", tmp_path).handle(messages.NewKey())]
    with pytest.raises(InputError, match=message):
        door.handle(messages.Group((*keys, *third(tmp_path, *keys))))
    assert door.handle(numbered(1)) == messages.NoKey()


def test_a_site_is_never_summed_with_another_set_of_sites(tmp_path):
    for names in ("abcd", "dcba"):
        introduced([door_with(name, tmp_path) for name in names])
    with pytest.raises(InputError, match="differ by the part of single sites"):
        introduced([door_with(name, tmp_path) for name in "abc"])


def test_every_group_has_enough_sites_with_labels():
    def keys(*parts):
        return [messages.SignedKey(str(k), "0" * 64, x, "", "") for k, x in enumerate(parts)]

    both, none = ("train", "validation"), ()
    assert groups_of(keys(none, both, both, both, both, both), 3) == [[0, 1, 2, 3, 4, 5]]
    assert groups_of(keys(none, *[both] * 7), 3) == [[1, 3, 5, 7], [0, 2, 4, 6]]
    with pytest.raises(InputError, match="validation labels at three sites or more, and they are at 2 sites"):
        groups_of(keys(both, both, ("train",), none), None)
