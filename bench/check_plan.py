#!/usr/bin/env python3
"""Check a plan against its fleet, sharing no code with the product.

    check_plan.py DIR SCHEDULES.jsonl [--report REPORT.json]

Prints JSON; exits 1 if an offer lacks a valid schedule or a grid limit is passed. With a report it
also rebuilds the lower bound from the report's congestion prices (any prices give a true bound),
and gives `missedSaving` = (cost - bound) / (unmanaged cost - bound). Where there is next to nothing to
save, the divisor is 1% of the bound.
"""

import argparse
import json
import sys
from bisect import insort
from collections import Counter
from math import inf
from operator import mul
from pathlib import Path
from typing import Any

from model import Offer, Problem

TOLERANCE_KWH = 1e-4


def fault(offer: Offer, start: int, energy: list[float]) -> str | None:
    if not offer.earliest <= start <= offer.latest:
        return "starts outside its window"
    if len(energy) != len(offer.low):
        return "wrong number of slices"
    total = 0.0
    for k, amount in enumerate(energy):
        total += offer.stored(amount)
        if not offer.low[k] - TOLERANCE_KWH <= amount <= offer.high[k] + TOLERANCE_KWH:
            return "slice energy out of bounds"
        if not offer.total_low[k] - TOLERANCE_KWH <= total <= offer.total_high[k] + TOLERANCE_KWH:
            return "running total out of bounds"
    return None


def unmanaged(offer: Offer) -> list[float]:
    """Start at once; chargers run flat out until they have enough; the rest draw as little as they may."""
    if offer.total_low[-1] > 0 and all(bound == -inf for bound in offer.total_low[:-1]):
        need = [offer.total_low[-1]] * len(offer.low)
    else:
        need = offer.total_low
    energy, total = [], 0.0
    for k, least in enumerate(need):
        energy.append(min(offer.high[k], max(offer.low[k], offer.drawn(max(0.0, least - total)))))
        total += offer.stored(energy[-1])
    return energy


def cheapest_from(offer: Offer, prices: list[float]) -> float:
    """Least cost over the slices; `pieces` is the convex cost of the running total, slope by slope."""
    pieces: list[list[float]] = []
    cost = least = room = 0.0
    for k, (low, high) in enumerate(zip(offer.low, offer.high, strict=True)):
        cost += prices[k] * low
        least += offer.stored(low)
        room += offer.stored(high) - offer.stored(low)
        if low < 0:
            insort(pieces, [prices[k] * offer.discharge, (min(high, 0) - low) / offer.discharge])
        if high > 0:
            insort(pieces, [prices[k] / offer.charge, (high - max(low, 0)) * offer.charge])
        while pieces and (short := offer.total_low[k] - least) > 1e-12:
            slope, length = pieces[0]
            taken = min(length, short)
            cost, least, room = cost + slope * taken, least + taken, room - taken
            pieces[:1] = [[slope, length - taken]] if taken < length else []
        while pieces and (excess := least + room - offer.total_high[k]) > 1e-12:
            slope, length = pieces.pop()
            room -= min(length, excess)
            if excess < length:
                pieces.append([slope, length - excess])
    return cost + sum(slope * length for slope, length in pieces if slope < 0)


def cheapest(offer: Offer, prices: list[float]) -> float:
    starts, n = range(offer.earliest, offer.latest + 1), len(offer.low)
    if offer.low == offer.high:
        return min(sum(map(mul, offer.low, prices[s : s + n])) for s in starts)
    return min(cheapest_from(offer, prices[s : s + n]) for s in starts)


def read_schedules(problem: Problem, path: Path) -> dict[str, tuple[int, list[float]]]:
    schedules = {}
    for line in path.open():
        answer = json.loads(line)
        if schedule := answer.get("flexOfferSchedule"):
            energy = [float(piece["energyAmount"]) for piece in schedule["scheduleSlices"]]
            schedules[str(answer["id"])] = problem.slot(schedule["startTime"]), energy
    return schedules


def check(folder: Path, schedules_path: Path, report: dict[str, Any] | None) -> dict[str, Any]:
    problem = Problem.read(folder)
    schedules, slots = read_schedules(problem, schedules_path), range(len(problem.prices))
    load = {name: [0.0] * len(slots) for name in problem.places}
    toll = {name: [0.0] * len(slots) for name in problem.places}
    for entry in report["congestionPrices"] if report else ():
        toll[entry.get("location") or ""][problem.slot(entry["start"])] = entry["price"] / 1000
    seen = {name: [problem.prices[t] + toll[""][t] + (toll[name][t] if name else 0) for t in slots] for name in toll}
    bound = -sum(
        price * (place.most[t] if price > 0 else place.least[t])
        for name, place in problem.places.items()
        for t, price in enumerate(toll[name])
        if price
    )
    faults: Counter[str] = Counter()
    offers, unmanaged_cost = 0, 0.0
    for offer in problem.offers(folder / "offers.jsonl"):
        offers += 1
        unmanaged_cost += sum(map(mul, unmanaged(offer), problem.prices[offer.earliest :]))
        if report:
            bound += cheapest(offer, seen.get(offer.location, seen[""]))
        if why := fault(offer, *schedules[offer.id]) if offer.id in schedules else "no schedule":
            faults[why] += 1
            continue
        start, energy = schedules[offer.id]
        for name in problem.places_of(offer.location):
            for t, amount in enumerate(energy, start):
                load[name][t] += amount
    beyond = [
        max(load[name][t] - place.most[t], place.least[t] - load[name][t])
        for name, place in problem.places.items()
        for t in slots
    ]
    cost = sum(map(mul, load[""], problem.prices))
    result = {
        "offers": offers,
        "faults": dict(faults),
        "overloadKwh": sum(excess for excess in beyond if excess > 10 * TOLERANCE_KWH),
        "cost": cost,
        "unmanagedCost": unmanaged_cost,
    }
    if report:
        result |= {
            "lowerBound": bound,
            "missedSaving": (cost - bound) / max(unmanaged_cost - bound, 0.01 * abs(bound), 1e-9),
        }
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dir", type=Path)
    parser.add_argument("schedules", type=Path)
    parser.add_argument("--report", type=Path)
    args = parser.parse_args()
    result = check(args.dir, args.schedules, args.report and json.loads(args.report.read_text()))
    print(json.dumps(result))
    sys.exit(1 if result["faults"] or result["overloadKwh"] else 0)


if __name__ == "__main__":
    main()
