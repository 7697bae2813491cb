#!/usr/bin/env python3
"""The best clearing of a book, from HiGHS: a fleet's files with fees and parents in grid.csv, and bids.json.

    highs_clear.py DIR [--seconds 60]

Prints JSON as highs_plan.py does. The cost is the negative of the welfare. A battery may charge and discharge at once
here, so where prices go below zero, no real clearing may reach it.
"""

import argparse
import json
from math import inf
from pathlib import Path

from highs_plan import Model
from model import Problem


def add_fees(model: Model) -> None:
    """The net flow is what comes in less what goes out. The fees on the base load alone do not count."""
    on_base = 0.0
    for name, place in model.problem.places.items():
        for t, (base, import_fee, export_fee) in place.fees.items():
            inward, outward = model.column(0, inf, "", {}, import_fee), model.column(0, inf, "", {}, export_fee)
            model.row(-base, -base, {**model.load[name, t], inward: -1, outward: 1})
            on_base += base * (import_fee if base > 0 else -export_fee)
    model.column(1, 1, "", {}, -on_base)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dir", type=Path)
    parser.add_argument("--seconds", type=float, default=60)
    args = parser.parse_args()
    problem = Problem.read(args.dir)
    model = Model(problem)
    for offer in problem.offers(args.dir / "offers.jsonl"):
        model.add(offer)
    for bid in json.loads((args.dir / "bids.json").read_text()):
        sign, t = 1 if bid["side"] == "buy" else -1, problem.slot(bid["start"])
        model.column(0, bid["energy"], bid.get("location", ""), {t: sign}, -sign * bid["price"] / 1000)
    add_fees(model)
    model.add_limits()
    print(json.dumps(model.solve(False, args.seconds, 1e-4)))


if __name__ == "__main__":
    main()
