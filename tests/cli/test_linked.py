"""A folder of dated tables at the command line."""

import json

import pandas as pd
from linked.data import shop


def test_inspect_fit_and_predict_at_times(cli, tmp_path):
    tables, labels = shop(60)
    (tmp_path / "shop").mkdir()
    for name, table in {**tables, "labels": labels[["customer_id", "time", "label"]]}.items():
        table.to_csv(tmp_path / "shop" / f"{name}.csv", index=False)
    assert "may not hold for the future" in cli("inspect", "shop")[2]
    status, out, _ = cli("inspect", "shop", "--time", "ordered")
    assert status == 0 and "product_id → products" in out and "480 examples, 2024-01-31 to 2024-08-28" in out
    assert json.loads(cli("inspect", "shop", "--time", "ordered", "--json")[1])["database"]["main"] == "customers"

    status, out, _ = cli("fit", "shop", "--time", "ordered", "--method", "lightgbm", "--out", "run")
    assert status == 0 and "test examples from 2024-07-29 to 2024-08-28" in out and "Learned from" in out
    assert cli("predict", "run", "shop", "--at", "2024-06-29", "--out", "new.csv")[0] == 0
    every = pd.read_csv("new.csv")
    assert len(every) == 60 and set(every["time"]) == {"2024-06-29"}
    (tmp_path / "rows.csv").write_text("id,time\n7,2024-06-29\n3,2024-06-29\n")
    assert cli("predict", "run", "shop", "--rows", "rows.csv", "--out", "new.csv")[0] == 0
    pd.testing.assert_frame_equal(pd.read_csv("new.csv"), every.iloc[[7, 3]].reset_index(drop=True))
    status, _, errors = cli("predict", "run", "--at", "2024-06-29", "--out", "new.csv")
    assert status == 2 and "Name the GRAPH" in errors
