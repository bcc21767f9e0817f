from typing import Literal, get_args, get_origin, get_type_hints

import pytest

from graphwright.base.records import with_settings
from graphwright.federation.settings import FederationSettings
from graphwright.search.methods import METHODS, Method


@pytest.mark.parametrize(
    "defaults", [FederationSettings(), *(Method.choose(x, {}).settings for x in METHODS if x != "llm")]
)
def test_every_listed_value_of_a_setting_can_be_typed(defaults):
    for name, kind in get_type_hints(type(defaults)).items():
        for word in get_args(kind) if get_origin(kind) is Literal else ():
            assert getattr(with_settings(defaults, {name: word}), name) == word


def test_none_is_a_word_only_where_a_setting_lists_it():
    settings = Method.choose("auto", {"search": "None", "trials": "none"}).settings
    assert (settings.search, settings.trials) == ("none", None)
