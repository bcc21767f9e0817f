"""Write the tutorial's made-up shop, as its database stood on two days.

python scripts/example_shop.py FOLDER
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

START = pd.Timestamp("2024-01-01")
EXPORTS = {"shop": pd.Timestamp("2025-01-01"), "shop-later": pd.Timestamp("2025-04-01")}
TIMES = {"customers": "joined", "orders": "ordered", "tickets": "opened"}


def moments(days: np.ndarray) -> pd.DatetimeIndex:
    return (START + pd.to_timedelta(days, "D")).floor("s")


def shop(n_customers: int = 2000, n_products: int = 60, seed: int = 0) -> dict[str, pd.DataFrame]:
    """Return a shop whose members may cancel.

    In their last two months, most who cancel order less and complain about deliveries. Others give no sign, and
    those who stay complain now and then too. Members on the monthly plan cancel sooner.
    """
    random = np.random.default_rng(seed)
    end = (max(EXPORTS.values()) - START).days
    everyone = np.arange(n_customers)
    ids = np.array([f"C-{number + 1:04d}" for number in everyone])
    is_monthly = random.random(n_customers) < 0.6
    joined = np.sort(end * random.random(n_customers) ** 3).round()
    cancelled = (joined + 20 + random.exponential(np.where(is_monthly, 400, 900))).round()
    unhappy = np.where(random.random(n_customers) < 0.85, np.maximum(joined, cancelled - 60), cancelled)

    def events(first: np.ndarray, last: np.ndarray, each_month: np.ndarray | float) -> pd.DataFrame:
        members = np.repeat(everyone, random.poisson(each_month * (last - first) / 30))
        return pd.DataFrame({"customer_id": ids[members], "day": random.uniform(first[members], last[members])})

    def numbered(parts: list[pd.DataFrame], key: str, time: str) -> pd.DataFrame:
        table = pd.concat(parts).query(f"day < {end}").sort_values("day", ignore_index=True)
        table.insert(0, key, table.index + 1)
        return table.assign(**{time: moments(table.pop("day").to_numpy())})

    appetite = random.gamma(6, 0.5, n_customers)
    products = pd.DataFrame(
        {
            "product_id": [f"P-{number + 1:02d}" for number in range(n_products)],
            "category": random.choice(["coffee", "tea", "sweets", "tools"], n_products),
            "price": random.lognormal(2.5, 0.5, n_products).round(2),
        }
    )
    orders = numbered(
        [events(joined, unhappy, appetite), events(unhappy, cancelled, appetite / 3)], "order_id", "ordered"
    )
    orders.insert(2, "product_id", random.choice(products["product_id"], len(orders)))
    orders.insert(3, "quantity", 1 + random.poisson(1, len(orders)))
    usual = events(joined, cancelled, 0.2)
    usual["topic"] = random.choice(["billing", "delivery", "question"], len(usual))
    tickets = numbered([usual, events(unhappy, cancelled, 1.0).assign(topic="delivery")], "ticket_id", "opened")
    customers = pd.DataFrame(
        {
            "customer_id": ids,
            "city": random.choice(["Bergen", "Oslo", "Trondheim"], n_customers),
            "plan": np.where(is_monthly, "monthly", "yearly"),
            "joined": moments(joined),
            "cancelled": moments(cancelled),
        }
    )
    return {"customers": customers, "products": products, "orders": orders, "tickets": tickets}


def exported(tables: dict[str, pd.DataFrame], day: pd.Timestamp) -> dict[str, pd.DataFrame]:
    tables = tables | {name: tables[name][tables[name][time] <= day] for name, time in TIMES.items()}
    cancelled = tables["customers"]["cancelled"]
    return tables | {"customers": tables["customers"].assign(cancelled=cancelled.where(cancelled <= day))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder, tables = parser.parse_args().folder, shop()
    if taken := [folder / export for export in EXPORTS if (folder / export).exists()]:
        parser.error(f"{taken[0]} exists. Name another folder.")
    for export, day in EXPORTS.items():
        (folder / export).mkdir(parents=True)
        rows = exported(tables, day)
        for name, table in rows.items():
            table.to_csv(folder / export / f"{name}.csv", index=False)
        print(f"{export}, on {day:%Y-%m-%d}: " + ", ".join(f"{len(x):,} {name}" for name, x in rows.items()))


if __name__ == "__main__":
    main()
