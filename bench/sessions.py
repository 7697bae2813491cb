#!/usr/bin/env python3
"""Write a synthetic year of charging: sessions.csv, prices.csv and grid.csv (formats: docs/formats.md).

    sessions.py DIR --sessions 100000 --seed 1 [--sites 10] [--days 365] [--as-offers]

Four cars in five charge overnight and the rest at work. They come and go at any minute. The grid limits bind.
With --as-offers, offers.jsonl holds the same sessions as flex-offers, for check_plan.py.
"""

import argparse
import json
import math
import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from fleet import bump, usual_price

START = datetime(2025, 1, 1, tzinfo=UTC)
DAYS = 365
SITES = 10
NOON = 48  # the curves of fleet.py count their slots from noon


class Session(NamedTuple):
    """Times are in minutes from START."""

    arrival: int
    departure: int
    kwh: float
    kw: float
    site: str


def stamp(minute: int) -> str:
    return (START + timedelta(minutes=minute)).strftime("%Y-%m-%dT%H:%M:%SZ")


def sessions(count: int, sites: int, days: int, seed: int) -> Iterator[Session]:
    rng = random.Random(seed)
    for i in range(count):
        comes, stays = (18, 13) if rng.random() < 0.8 else (8, 8)
        arrival = i * days // count * 1440 + round(min(23.9, max(0, rng.gauss(comes, 2))) * 60)
        minutes = round(min(20, max(1, rng.gauss(stays, 2))) * 60)
        kw = rng.choice([3.7, 7.4, 11.0, 11.0])
        kwh = round(min(rng.lognormvariate(2.45, 0.55), 0.6 * kw * minutes / 60), 2)
        yield Session(arrival, arrival + minutes, kwh, kw, f"site-{i % sites}")


def as_offer(name: int, car: Session) -> str:
    starts = range(car.arrival // 15 * 15, car.departure, 15)
    minutes = [min(start + 15, car.departure) - max(start, car.arrival) for start in starts]
    offer = {
        "id": name,
        "locationID": car.site,
        "startAfterTime": stamp(starts[0]),
        "startBeforeTime": stamp(starts[0]),
        "flexOfferProfileConstraints": [
            {"energyConstraintList": [{"lower": 0, "upper": car.kw * m / 60}]} for m in minutes
        ],
        "totalEnergyConstraint": {"lower": car.kwh, "upper": car.kwh},
    }
    return json.dumps(offer, separators=(",", ":"))


def winter(slot: int) -> float:
    return math.cos(2 * math.pi * slot / 96 / DAYS)


def write_prices(path: Path, days: int, rng: random.Random) -> None:
    levels = [rng.uniform(0.6, 1.4) for _ in range(days)]
    with path.open("w") as out:
        out.write("start,price\n")
        for t in range(days * 96):
            price = levels[t // 96] * usual_price(t + NOON) + 20 * winter(t) + rng.gauss(0, 5)
            out.write(f"{stamp(15 * t)},{price:.2f}\n")


def write_grid(path: Path, days: int, cars_a_day: float, sites: int) -> None:
    places = [("", cars_a_day, 2.4)] + [(f"site-{z}", cars_a_day / sites, 2.6 + 0.2 * (z % 4)) for z in range(sites)]
    with path.open("w") as out:
        out.write("start,location,base_kw,import_limit_kw,export_limit_kw\n")
        for t in range(days * 96):
            base, start = (0.4 + 0.7 * bump(t + NOON, 18.5, 2.5)) * (1 + 0.2 * winter(t)), stamp(15 * t)
            out.writelines(f"{start},{name},{base * size:.3f},{limit * size:.3f},0\n" for name, size, limit in places)


def write_year(folder: Path, count: int, seed: int, as_offers: bool, sites: int = SITES, days: int = DAYS) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_prices(folder / "prices.csv", days + 1, random.Random(seed))
    write_grid(folder / "grid.csv", days + 1, count / days, sites)
    with (folder / "sessions.csv").open("w") as out:
        out.write("id,arrival,departure,energy_kwh,power_kw,location\n")
        for i, car in enumerate(sessions(count, sites, days, seed), 1):
            out.write(f"{i},{stamp(car.arrival)},{stamp(car.departure)},{car.kwh},{car.kw},{car.site}\n")
    if as_offers:
        with (folder / "offers.jsonl").open("w") as out:
            out.writelines(as_offer(i, car) + "\n" for i, car in enumerate(sessions(count, sites, days, seed), 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dir", type=Path)
    parser.add_argument("--sessions", type=int, default=100_000)
    parser.add_argument("--sites", type=int, default=SITES)
    parser.add_argument("--days", type=int, default=DAYS)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--as-offers", action="store_true")
    args = parser.parse_args()
    write_year(args.dir, args.sessions, args.seed, args.as_offers, args.sites, args.days)


if __name__ == "__main__":
    main()
