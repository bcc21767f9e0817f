import pytest

from graphwright.base.site_names import check_site_names, site_names


@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        (["Bank (UK).npz", "St Mary's", "भारतीय"], ["Bank (UK)", "St Mary's", "भारतीय"]),
        (["<b>Bank & Co", "plain", "tab\there"], ["_b_Bank & Co", "plain", "tab_here"]),
        (["north/graph", "south/Graph"], ["north-graph", "south-Graph"]),
        (["same", "same"], ["1", "2"]),
    ],
)
def test_sites_keep_as_much_of_their_names_as_a_folder_can(sources, expected):
    assert site_names(sources) == expected
    check_site_names(expected)
