from types import SimpleNamespace

import pytest

from graphwright.base import machine

GIB = 2**30
NO_LIMIT = 9223372036854771712  # as version 1 writes it


@pytest.mark.parametrize(
    ("memberships", "files", "expected"),
    [
        pytest.param(None, {}, 64, id="not Linux"),
        pytest.param("0::/", {"memory.max": 2 * GIB}, 2, id="a container under version 2"),
        pytest.param("0::/", {"memory.max": "max"}, 64, id="no limit under version 2"),
        pytest.param("0::/", {"memory.max": 100 * GIB}, 64, id="more than the machine has"),
        pytest.param(
            "0::/job/step", {"job/memory.max": 3 * GIB, "job/step/memory.max": "max"}, 3, id="a limit further up"
        ),
        pytest.param("0::/mine", {"other/memory.max": GIB}, 64, id="another group's limit"),
        pytest.param(
            "5:cpu,cpuacct:/docker/ab\n4:memory:/docker/ab\n0::/",
            {"memory/memory.limit_in_bytes": 4 * GIB},
            4,
            id="a container under version 1",
        ),
        pytest.param(
            "4:memory:/job:7",
            {"memory/memory.limit_in_bytes": NO_LIMIT, "memory/job:7/memory.limit_in_bytes": 5 * GIB},
            5,
            id="a batch job under version 1",
        ),
    ],
)
def test_usable_memory_is_the_lowest_limit(memberships, files, expected, tmp_path, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=64 * GIB))
    monkeypatch.setattr(machine, "_MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    if memberships:
        (tmp_path / "cgroup").write_text(f"{memberships}\n")
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert machine.usable_memory() == expected * GIB
