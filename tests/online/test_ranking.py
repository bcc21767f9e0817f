import numpy as np

from graphwright.online.ranking import largest_effects


def test_the_few_large_effects_among_many_are_found_in_a_few_passes():
    effects, passes = np.random.default_rng(0).normal(0, 0.001, 1500), []
    effects[[1234, 7, 640]] = -3, 2, 1

    def effects_of(groups):
        passes.append(len(groups))
        return np.array([effects[group].sum() for group in groups])

    assert largest_effects(range(1500), effects_of, 24)[:2] == [(1234, -3), (7, 2)]
    assert len(passes) <= 4 and max(passes) <= 24
