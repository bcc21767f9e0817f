"""Speed, memory and scale."""

import statistics

from benchmarks import results
from benchmarks.tables.markdown import table


def timing(found: dict) -> list[str]:
    return [f"{found['pyg_ms']:,.1f}", f"{found['graphwright_ms']:,.1f}", f"**{found['times_faster']}**"]


def speed() -> str:
    kinds = {
        "supernet": "Supernet",
        "gcn": "GCN, dense features in PyG",
        "gcn_with_csr_features": "GCN, CSR features in PyG",
    }
    rows = [
        [title, name, *timing(found[kind])]
        for kind, title in kinds.items()
        for name, found in results.read("speed").items()
    ]
    rows += [["Federated round", name, *timing(found)] for name, found in results.read("federated_round").items()]
    return table(["Epoch or round", "Graph", "PyG, ms", "Graphwright, ms", "Times faster"], rows, 2)


def memory() -> str:
    rows = [
        [
            name,
            *(
                f"{found[f'{side}_memory'][kind]:,}"
                for kind in ("peak_mib", "added_mib")
                for side in ("pyg", "graphwright")
            ),
        ]
        for name, found in results.read("speed").items()
    ]
    return table(["Supernet on", "PyG, peak", "Graphwright, peak", "PyG, added", "Graphwright, added"], rows)


def transport() -> str:
    rows = [
        [
            "A round's overhead" if "median_s" in found else f"A search of {found['exchanges']} exchanges",
            *(found[name] for name in ("sites", "delay_ms")),
            found.get("median_s") or found["seconds"],
        ]
        for found in sorted(results.read("transport").values(), key=lambda x: ("seconds" in x, x["sites"]))
    ]
    return table(["", "Sites", "Delay each way, ms", "Seconds"], rows)


def large_runs() -> str:
    titles = {
        "million": "1,000,000 nodes",
        "ten_million": "10,000,000 nodes, on one core",
        "star": "A star of 100,000 leaves",
        "dense": "20,000 nodes of degree 200",
    }
    figures = ("time_limit", "seconds", "peak_mib", "trials", "accuracy", "logistic_regression")
    found = results.read("scale")
    rows = [[title, *(f"{round(found[x][key], 1):,}" for key in figures)] for x, title in titles.items() if x in found]
    return table(["Graph", "Limit, s", "Took, s", "Peak MiB", "Trials", "Accuracy", "Logistic regression"], rows)


def phases() -> str:
    sizes = results.read("scale")["phases"]
    for found in sizes.values():
        parts = list(found.values())
        found["all_four"] = {"seconds": sum(x["seconds"] for x in parts), "peak_mib": max(x["peak_mib"] for x in parts)}
    rows = [
        [
            phase.replace("_", " ").capitalize(),
            *(f"{found[phase]['seconds']:.2f} s, {found[phase]['peak_mib']:,} MiB" for found in sizes.values()),
            f"{sizes['1000000'][phase]['seconds'] / sizes['100000'][phase]['seconds']:.1f}",
        ]
        for phase in sizes["10000"]
    ]
    return table(["", *(f"{int(size):,} nodes" for size in sizes), "Last step, times as long"], rows)


def batches_and_workers() -> str:
    batches, workers = (results.read("scale")[part] for part in ("batches", "workers"))
    rows = [
        ["GraphSAGE on three splits of Pubmed: accuracy with full batches", batches["full"]],
        ["The same with mini-batches", batches["mini"]],
        ["120 trials on Cora: seconds with one single-thread worker", round(workers["seconds_1"])],
        ["The same trials with two", f"{round(workers['seconds_2'])}, **{workers['ratio']}** times as fast"],
    ]
    return table(["Mini-batches and workers", ""], rows)


def text() -> str:
    titles = {
        "words": "Default search",
        "embeddings": "Default search with `text_model`",
        "by_hand_words": "Logistic regression on TF-IDF",
        "by_hand_embeddings": "Logistic regression on the embeddings",
        "by_hand_both": "Logistic regression on both",
    }
    found = results.read("text")
    rows = []
    for name, title in titles.items():
        if runs := [run for key, run in found.items() if key.rpartition("/")[0] == name]:
            means = (f"{statistics.mean(run[figure] for run in runs):.1f}" for figure in ("accuracy", "seconds"))
            rows.append([title, len(runs), *means])
    if "embedding" in found:
        rows.append([f"Embedding {found['embedding']['texts']:,} texts, once", 1, "", found["embedding"]["seconds"]])
    return table(["WordNet with 2,000 labels", "Runs", "Accuracy", "Seconds"], rows)


def cold_start() -> str:
    titles = {"fresh": "After `pip install`", "warmed": "After `graphwright warm-up`"}
    found, rows = results.read("cold_start"), []
    for name, title in titles.items():
        run = found[f"cora {name}"]
        rows.append([title, f"{run['imports']:.1f}", f"{run['compiling']:.1f}", f"{run['share']:.0%}"])
    return table(["", "Imports, s", "Compiling, s", "Share of the limit"], rows)


def loading() -> str:
    titles = {
        "baseline": "`pandas.read_csv` and scikit-learn's `TfidfVectorizer`",
        "graphwright": "Graphwright, loading and encoding",
        "graphwright_ten_times": "Graphwright, ten times the rows",
    }
    found = results.read("loading")
    rows = [[title, f"{found[name]['cpu_seconds']:.1f}", found[name]["megabytes"]] for name, title in titles.items()]
    return table(["", "CPU seconds", "Peak MiB beyond the imports"], rows)


def limits() -> str:
    titles = {
        "wordnet": "`federate` on WordNet, with `--time-limit 30`",
        "dense": "`federate` on 3,000 nodes and 1.5 million edges, with `--time-limit 10`",
        "wide": "`Graph.load` on a CSV file of 1,000 rows and 2,000 columns",
        "classes": "`fit --method lightgbm` on 5,000 nodes of 50 classes",
        "bytes": "`inspect` on a gzip file of 9 GiB of text, in 2 GiB of memory",
        "edges": "`inspect` on a gzip file of 2 GiB of short edges, in 2 GiB of memory",
    }

    def outcome(case: dict) -> str:
        if "pandas_seconds" in case:
            return (
                f"`pandas.read_csv` takes {case['pandas_seconds']} s, and a whole `inspect` {case['inspect_seconds']} s"
            )
        statuses = {0: "Finishes", 2: "Refused with an error", "unfinished": "Stopped unfinished"}
        return statuses.get(case["status"], f"Fails with status {case['status']}")

    found = results.read("limits")
    rows = [[title, outcome(found[name]), found[name]["seconds"]] for name, title in titles.items() if name in found]
    return table(["Case", "Outcome", "Seconds"], rows, 2)
