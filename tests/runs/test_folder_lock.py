"""A folder has one writer at a time, and resumes only what it holds."""

import subprocess
import sys

import pytest
import torch
from builders import QUICK_FEDERATION, small_graph

from graphwright import FederatedClassifier, InputError, NodeClassifier
from graphwright.runs.site_client import SiteClient, claim

GRAPH = small_graph()
BUSY = "another run is writing to"


def gcn(seed=0):
    return NodeClassifier("gcn", jobs=1, seed=seed, settings={"epochs": 2})


def federation():
    return FederatedClassifier(jobs=1, settings=QUICK_FEDERATION | {"iterations": 1})


def join(out, overwrite=False):
    return SiteClient("a", GRAPH, out, torch.device("cpu"), print, overwrite=overwrite)


def content(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_every_writer_is_refused(out):
    writers = [
        lambda: gcn(1).fit(GRAPH, out=out),
        lambda: gcn(1).fit(GRAPH, out=out, overwrite=True),
        lambda: gcn().fit(GRAPH, out=out, resume=True),
        lambda: federation().fit(GRAPH, out=out, overwrite=True),
        lambda: gcn(1).fit(GRAPH).save(out, overwrite=True),
        lambda: claim(out, True),
        lambda: join(out, True),
    ]
    for write in writers:
        with pytest.raises(InputError, match=BUSY):
            write()


@pytest.mark.parametrize("first", [gcn, federation])
def test_a_second_writer_is_refused_and_the_first_ends_whole(first, tmp_path):
    tried = []

    def progress(step, done):
        if not tried:
            tried.append(step)
            assert_every_writer_is_refused(tmp_path)

    model = first().fit(GRAPH, out=tmp_path, progress=progress)
    assert tried and type(model).load(tmp_path).result_["scores"] == model.result_["scores"]
    assert not list(tmp_path.rglob(".*"))


def test_a_site_holds_its_folder_until_it_leaves(tmp_path):
    member = join(tmp_path)
    assert_every_writer_is_refused(tmp_path)
    member.close()
    join(tmp_path).close()
    assert not list(tmp_path.glob(".*"))


def test_a_killed_writer_leaves_no_stale_lock(tmp_path):
    program = "import sys, filelock; lock = filelock.FileLock(sys.argv[1]); lock.acquire(); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program, tmp_path / ".lock"], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(InputError, match=BUSY):
            gcn().fit(GRAPH, out=tmp_path)
        holder.kill()
        holder.wait()
    gcn().fit(GRAPH, out=tmp_path)
    assert (tmp_path / "run.json").exists() and not list(tmp_path.glob(".*"))


def test_resuming_refuses_a_folder_of_another_kind_and_changes_nothing(tmp_path):
    federation().fit(GRAPH, 0, out=tmp_path / "federation")
    gcn().fit(GRAPH, 0, out=tmp_path / "model")
    NodeClassifier.load(tmp_path / "federation/sites/1").save(tmp_path / "copy")
    join(tmp_path / "unfinished").close()
    before = content(tmp_path)
    for estimator, folder, cause in [
        (gcn, "federation/sites/1", "one site of a federation"),
        (federation, "federation/sites/1", "one site of a federation"),
        (gcn, "copy", "one site of a federation"),
        (gcn, "unfinished", "one site of a federation"),
        (gcn, "federation", "graphwright federate wrote it"),
        (federation, "model", "graphwright fit wrote it"),
    ]:
        with pytest.raises(InputError, match=cause):
            estimator().fit(GRAPH, 0, out=tmp_path / folder, resume=True)
    assert content(tmp_path) == before
