import numpy as np

from graphwright.relational.selection import least_alike, varied


def test_constant_and_repeated_columns_go():
    columns = np.array([[1, 1, 1], [0, 2, np.nan], [-0.0, 2, np.nan], [1, 1, np.nan], [np.nan] * 3])
    assert varied(columns) == [1, 3]


def test_a_near_copy_is_kept_only_if_there_is_room_and_shared_blanks_make_none():
    first, second, noise = np.random.default_rng(0).normal(size=(3, 1000))
    scores = np.column_stack([first, first + noise / 100, 0.9 * first + 0.45 * second, second])
    scores[:700] = np.nan
    assert least_alike(scores, 3) == [0, 2, 3]
    assert least_alike(scores, 4) == [0, 1, 2, 3]
