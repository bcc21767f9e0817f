import json
import shutil
import subprocess
import sys
import time

import pandas as pd
import pytest
from builders import QUICK, QUICK_FEDERATION, write

from graphwright.cli import commands
from graphwright.readers.synthetic import payment_network

GCN = ["--method", "gcn", "--set", "epochs=5", "--jobs", "1"]


def as_flags(settings):
    return ["--jobs", "1", *(f"--set={name}={value}" for name, value in settings.items())]


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def test_fit_writes_the_run_and_json_stands_alone(cli, tmp_path):
    status, output, errors = cli("fit", "bank", "--out", "run", "--json", "--method", "autoheg", *as_flags(QUICK))
    result = json.loads(output)
    assert status == 0 and result == json.loads((tmp_path / "run" / "result.json").read_text())
    assert result["method"] == "autoheg" and {"total", "supernet", "tuning"} <= result["seconds"].keys()
    assert 0 < result["scores"]["test"]["accuracy"] <= 1
    assert "supernet" in errors and 'Column "region": category' in errors
    predictions = read("run/predictions.csv")
    assert list(predictions) == ["id", "prediction", "probability_fraud", "probability_honest"]
    assert list(predictions["id"]) == list(read("bank/nodes.csv")["id"])


def test_the_summary_names_the_network_the_score_and_the_files(cli):
    _, output, _ = cli("fit", "bank", "--out", "run", "--metric", "roc_auc", *GCN)
    for words in (
        "gcn → gcn",
        "ROC AUC",
        "95% interval",
        "before the refit",
        "precision",
        "top ",
        "run/predictions.csv",
    ):
        assert words in output


def test_predict_works_in_a_new_process_from_a_moved_folder(cli, tmp_path):
    cli("fit", "bank", "--out", "run", *GCN)
    shutil.move("run", "moved")
    nodes, edges = payment_network(300)
    write(tmp_path / "later", nodes.drop(columns="label").iloc[:, ::-1], edges)
    subprocess.run([sys.executable, "-m", "graphwright", "predict", "moved", "later", "--out", "new.csv"], check=True)
    assert cli("predict", "moved", "--out", "copy.csv")[0] == 0
    assert read("new.csv").equals(read("moved/predictions.csv")) and read("copy.csv").equals(read("new.csv"))


def test_ids_and_classes_survive_and_stay_text_in_the_terminal(cli, tmp_path):
    nodes, edges = payment_network(300)
    odd = dict(
        zip(nodes["id"], ["007", "NA", "NAN", "1234567890123456789", "=1+1", 'a,"b"', "1e5", "é", "a\nb"], strict=False)
    )
    nodes = nodes.replace({"id": odd, "label": {"fraud": "[red]\x1b[2J", "honest": "NA"}}).rename(
        columns={"kind": "\x1b[31mkind"}
    )
    write(tmp_path / "odd", nodes, edges.replace(odd))
    _, output, errors = cli("fit", "odd", "--out", "run", "--metric", "macro_f1", *GCN)
    shown = output + errors + "".join(cli("inspect", "odd")[1:])
    assert "\x1b" not in shown and r"[red]\x1b[2J" in output
    predictions = read("run/predictions.csv")
    assert list(predictions["id"]) == list(nodes["id"]) and "probability_NA" in predictions


def test_inspect(cli):
    figures = json.loads(cli("inspect", "bank", "--json")[1])
    _, output, _ = cli(
        "inspect",
        "--nodes",
        "bank/nodes.csv",
        "--edges",
        "bank/edges.csv",
        "--ignore",
        "region",
        "--kind",
        "age_days=category",
    )
    assert figures["nodes"] == 300 and f"edge {figures['homophily']['edge']:.3f}" in output
    assert "→ fraud" in output and [line.split()[1] for line in output.splitlines() if "age_days" in line] == [
        "category"
    ]


def test_federate_gives_each_site_a_folder_that_predicts(cli, tmp_path):
    write(tmp_path / "other bank", *payment_network(200, seed=1))
    status, output, errors = cli("federate", "bank", "other bank", "--out", "run", *as_flags(QUICK_FEDERATION))
    assert status == 0 and "the controller is evolution" in errors
    assert all(words in output for words in ("other bank", "pooled", "alone", "FedAvg", "majority", "MB"))
    assert cli("predict", "run/sites/other bank", "other bank", "--out", "new.csv")[0] == 0
    assert read("new.csv").equals(read("run/sites/other bank/predictions.csv"))
    status, _, errors = cli("predict", "run", "--out", "new.csv")
    assert status == 2 and "run/sites" in errors


def test_federate_says_which_site_a_renamed_graph_became(cli, tmp_path):
    write(tmp_path / "south" / "bank", *payment_network(200, seed=1))
    flags = ["--metric", "roc_auc", *as_flags(QUICK_FEDERATION)]
    status, output, errors = cli("federate", "bank", "south/bank", "--out", "run", *flags)
    low, high = json.loads((tmp_path / "run" / "result.json").read_text())["details"]["interval"]
    assert status == 0 and "Site south-bank is south/bank." in errors
    assert f"pooled ROC AUC is {low:.3f} to {high:.3f}" in output
    assert f"expect {low:.3f} to {high:.3f}" in (tmp_path / "run" / "report.html").read_text(encoding="utf-8")


def test_report_does_not_replace_a_page_with_a_poorer_one(cli, tmp_path):
    cli("fit", "bank", "--out", "run", *GCN)
    page = (tmp_path / "run" / "report.html").read_bytes()
    (tmp_path / "run" / "insights.json").write_text("{}")
    status, _, errors = cli("report", "run")
    assert status == 2 and "insights.json" in errors and (tmp_path / "run" / "report.html").read_bytes() == page
    (tmp_path / "run" / "report.html").unlink()
    assert cli("report", "run")[0] == 0


def test_demo(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(commands, "_DEMO_SECONDS", 1)
    status, output, errors = cli("demo")
    assert status == 0 and "made up" in errors and "runs/demo/run/predictions.csv" in output
    assert (
        len(read("runs/demo/run/predictions.csv")) == len(read("runs/demo/data/labels.csv"))
        and "Learned from" in output
    )
    assert errors.index("Compiling the kernels") < errors.index("Now running")
    assert cli("demo", "--out", "runs/demo")[0] == 2


@pytest.mark.parametrize(
    ("arguments", "cause", "remedy"),
    [
        ("fit nowhere --out run", "nowhere", "folder"),
        ("fit --nodes nowhere.csv --edges bank/edges.csv --out run", "nowhere.csv", "path"),
        ("fit --out run", "not named", "--nodes"),
        ("fit bank --label frod --out run", "frod", "label"),
        ("fit stray --out run", "ghost", "--unknown-nodes"),
        ("fit single --out run", "only one class", "two classes"),
        ("fit unlabelled --out run", "no node has a label", "--label"),
        ("fit bank --set trails=3 --out run", "trails", "trials"),
        ("fit bank --set trials --out run", "no value", "NAME=VALUE"),
        ("fit bank --split 1/0/0 --out run", "validation", "--split"),
        ("fit bank --device abacus --out run", "abacus", "--device cpu"),
        ("fit bank --out bank", "not a run folder", "--out"),
        ("fit bank --out bank/nodes.csv/run", "cannot write", "Choose"),
        ("predict bank --out run", "not a run folder", "--out"),
        ("federate bank --controller gpt --out run", "gpt", "evolution"),
    ],
)
def test_bad_input_gets_status_2_with_cause_and_remedy(cli, tmp_path, arguments, cause, remedy):
    nodes, edges = payment_network(100)
    write(tmp_path / "stray", nodes, edges.replace({nodes["id"][3]: "ghost"}))
    write(tmp_path / "single", nodes.assign(label="honest"), edges)
    write(tmp_path / "unlabelled", nodes.drop(columns="label"), edges)
    status, output, errors = cli(*arguments.split())
    message = errors[errors.index("error: ") :]
    assert (status, output) == (2, "") and cause in message and remedy in message
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("module", "arguments"),
    [
        ("distributed", "fit bank --cluster tcp://127.0.0.1:9"),
        ("pymetis", "federate bank --partition metis"),
        ("transformers", "fit bank --llm hf:any"),
    ],
)
def test_a_missing_extra_gives_the_command_that_installs_it(cli, monkeypatch, module, arguments):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, "graphwright.search.executors.cluster", raising=False)
    status, _, errors = cli(*arguments.split(), "--out", "run")
    assert status == 2 and f"pip install {module}" in errors


def test_nothing_is_overwritten_unasked(cli, tmp_path):
    cli("fit", "bank", "--out", "run", *GCN)
    read("run/predictions.csv").assign(verdict="mine").to_csv("checked.csv", index=False)
    files = [tmp_path / "run" / "predictions.csv", tmp_path / "bank" / "nodes.csv", tmp_path / "checked.csv"]
    before = [path.read_bytes() for path in files]
    assert cli("fit", "bank", "--out", "run", "--seed", "1", *GCN)[0] == 2
    assert [cli("predict", "run", "bank", "--out", path)[0] for path in files] == [2, 2, 2]
    assert [cli("predict", "run", "--out", "again.csv")[0] for _ in range(2)] == [0, 0]
    assert [path.read_bytes() for path in files] == before
    assert cli("fit", "bank", "--out", "run", "--seed", "1", "--overwrite", *GCN)[0] == 0
    assert files[0].read_bytes() != before[0]


def test_a_process_killed_outright_resumes(cli, tmp_path):
    flags = ["fit", "bank", "--method=autoheg", *as_flags(QUICK | {"final_epochs": 150, "operators": "gcn,gat"})]
    program = "from graphwright.runtime import checkpoint; checkpoint._INTERVAL = 0.1; import graphwright.__main__"
    saved = tmp_path / "run" / "checkpoint.safetensors"
    with subprocess.Popen([sys.executable, "-c", program, *flags, "--out", "run"]) as process:
        while process.poll() is None and not (saved.exists() and b"running supernet" in saved.read_bytes()):
            time.sleep(0.02)
        process.kill()
    assert process.returncode == -9
    assert "before_resuming" in json.loads(cli(*flags, "--out", "run", "--resume", "--json")[1])["seconds"]
    cli(*flags, "--out", "unbroken")
    assert read("run/predictions.csv").equals(read("unbroken/predictions.csv"))


def test_help_does_not_import_the_libraries():
    program = "import sys, graphwright.cli; print(*{'torch', 'pandas', 'numpy', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""
