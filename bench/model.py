"""The planning problem as the checks read it, from the clean files that fleet.py and the tests write."""

import csv
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from math import inf
from pathlib import Path
from typing import Any

SLOT_SECONDS = 900
SLOT_HOURS = SLOT_SECONDS / 3600


@cache
def slot_of(stamp: str) -> int:
    slot, rest = divmod(int(datetime.fromisoformat(stamp).timestamp()), SLOT_SECONDS)
    if rest:
        raise ValueError(f"{stamp} is not on a quarter-hour")
    return slot


@dataclass(slots=True)
class Offer:
    """Energy in kWh, consumption positive; slots count from the first price."""

    id: str
    location: str
    earliest: int
    latest: int
    low: list[float]  # per slice
    high: list[float]
    total_low: list[float]  # running total after each slice, net of losses
    total_high: list[float]
    charge: float
    discharge: float
    price_terms: list[tuple[float, float, float]]  # per slice: the default, and the lower and upper price per kWh

    def stored(self, energy: float) -> float:
        return energy * self.charge if energy > 0 else energy / self.discharge

    def drawn(self, stored: float) -> float:
        return stored / self.charge if stored > 0 else stored * self.discharge


@dataclass(slots=True)
class Place:
    """Room for flexible energy per slot, in kWh, once the base load is taken out."""

    least: list[float]
    most: list[float]
    parent: str
    fees: dict[int, tuple[float, float, float]] = field(default_factory=dict)  # base kWh; import and export per kWh


@dataclass(slots=True)
class Problem:
    first_slot: int
    prices: list[float]  # per kWh
    places: dict[str, Place]  # "" is the whole grid

    @staticmethod
    def read(folder: Path) -> "Problem":
        rows = list(csv.DictReader((folder / "prices.csv").open()))
        problem = Problem(slot_of(rows[0]["start"]), [float(r["price"]) / 1000 for r in rows], {})
        for row in csv.DictReader((folder / "grid.csv").open()):
            if row["location"] not in problem.places:
                problem.places[row["location"]] = Place([-inf] * len(rows), [inf] * len(rows), row.get("parent", ""))
            place, t, base = problem.places[row["location"]], problem.slot(row["start"]), float(row["base_kw"])
            place.most[t] = (float(row["import_limit_kw"] or inf) - base) * SLOT_HOURS
            place.least[t] = (-float(row["export_limit_kw"] or inf) - base) * SLOT_HOURS
            if row.get("import_fee"):
                place.fees[t] = base * SLOT_HOURS, float(row["import_fee"]) / 1000, float(row["export_fee"]) / 1000
        return problem

    def slot(self, stamp: str) -> int:
        return slot_of(stamp) - self.first_slot

    def places_of(self, location: str) -> list[str]:
        """A location and those above it."""
        above = self.places_of(self.places[location].parent if location in self.places else "") if location else []
        return [location, *above] if location in self.places else above

    def offers(self, path: Path) -> Iterator[Offer]:
        return (self.offer(json.loads(line)) for line in path.open())

    def offer(self, raw: dict[str, Any]) -> Offer:
        profile = raw["flexOfferProfileConstraints"]
        n, band = len(profile), raw.get("subTotalEnergyConstraint", {"lower": -inf, "upper": inf})
        low, high, total_low, total_high = [-inf] * n, [inf] * n, [band["lower"]] * n, [band["upper"]] * n
        for k, piece in enumerate(profile):
            if "energyConstraintList" in piece:
                (bounds,) = piece["energyConstraintList"]
                low[k], high[k] = bounds["lower"], bounds["upper"]
            for a, b, c in piece.get("DependencyEnergyConstraintList", ()):
                match a, b:
                    case 0, 1:
                        high[k] = min(high[k], c)
                    case 0, -1:
                        low[k] = max(low[k], -c)
                    case 1, 1:
                        total_high[k] = min(total_high[k], c)
                    case -1, -1:
                        total_low[k] = max(total_low[k], -c)
                    case _:
                        raise ValueError(f"offer {raw['id']}: these checks cannot read the row {[a, b, c]}")
        if total := raw.get("totalEnergyConstraint"):
            total_low[-1], total_high[-1] = max(total_low[-1], total["lower"]), min(total_high[-1], total["upper"])
        losses = raw.get("efficiency", {"charge": 1.0, "discharge": 1.0})
        defaults = raw.get("defaultSchedule", {}).get("scheduleSlices", ())
        price_terms = [
            (default["energyAmount"], term["minPrice"], term["maxPrice"])
            for piece, default in zip(profile, defaults, strict=False)
            if (term := piece.get("priceConstraint"))
        ]
        earliest, latest = self.slot(raw["startAfterTime"]), self.slot(raw["startBeforeTime"])
        return Offer(
            str(raw["id"]),
            raw.get("locationID", ""),
            earliest,
            latest,
            low,
            high,
            total_low,
            total_high,
            losses["charge"],
            losses["discharge"],
            price_terms,
        )
