"""Score `diagnose`, over stdio, against the changes that authors really made."""

import json
import statistics
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from tests.support import real, thin
from tests.support.client import call_json, connect

WINNER, DUD, NEAR = 1.15, 1.05, 0.35
CUTS = {"whole": None, "triage": thin.is_triage, "shape": thin.is_shape}


def error(estimate, real_gain):
    return max(estimate / real_gain, real_gain / estimate) - 1


def is_named(pair):
    return any(not fix.startswith("other:") for fix in pair["fixes"])


def is_winner(pair):
    return pair["speedup"] >= WINNER and is_named(pair)


def launch_of(pair):
    return pair["before"], pair["before_launch"]


def is_dud(pair, pairs):
    won = {f for p in pairs if is_winner(p) and launch_of(p) == launch_of(pair) for f in p["fixes"]}
    is_flat = pair["single_change"] and pair["speedup"] < DUD
    return is_flat and is_named(pair) and won.isdisjoint(pair["fixes"])


@dataclass
class Score:
    pair: dict
    diagnosis: dict

    def naming(self, *lists):
        entries = (entry for key in lists for entry in self.diagnosis[key])
        return [entry for entry in entries if entry["id"] in self.pair["fixes"]]

    def is_within(self, places):
        return any(f["id"] in self.pair["fixes"] for f in self.diagnosis["findings"][:places])

    @property
    def is_denied(self):
        return not self.is_within(3) and bool(self.naming("ruled_out", "wont_pay"))

    @property
    def is_urged(self):
        return any((f["speedup"]["expected"] or 0) >= WINNER for f in self.naming("findings"))

    def figure(self, name):
        return next((f["speedup"][name] for f in self.naming("findings", "wont_pay")), None)


def summary(scores, pairs):
    winners = [score for score in scores if is_winner(score.pair)]
    single = [score for score in winners if score.pair["single_change"]]
    duds = [score for score in scores if is_dud(score.pair, pairs)]
    errors = [error(s.figure("expected") or 1, s.pair["speedup"]) for s in single]
    has_figures = any(score.figure("expected") for score in single)
    passed = [s for s in single if (s.figure("ceiling") or s.pair["speedup"]) < s.pair["speedup"]]
    return {
        "Winners": len(winners),
        "First": sum(score.is_within(1) for score in winners),
        "Top three": sum(score.is_within(3) for score in winners),
        "Denied": sum(score.is_denied for score in winners),
        "Median gain error": f"{statistics.median(errors):.0%}" if has_figures else "no figures",
        "Ceilings passed": len(passed),
        "Duds urged": f"{sum(score.is_urged for score in duds)} of {len(duds)}",
    }


def print_times(found):
    by_gpu = defaultdict(list)
    for one in found:
        if one["modelled_ns"]:
            for gpu in (one["gpu"], "all"):
                by_gpu[gpu].append(error(one["modelled_ns"], one["duration_ns"]))
    print("\n| GPU | Launches | Median error of `modelled_ns` | Within 35% |\n|---|---|---|---|")
    for gpu, errors in sorted(by_gpu.items()):
        near = sum(one <= NEAR for one in errors)
        print(f"| {gpu} | {len(errors)} | {statistics.median(errors):.0%} | {near} |")


async def diagnoses(originals, pairs, keeps):
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        async with connect() as client:
            for name, launch in dict.fromkeys(map(launch_of, pairs)):
                report, cut = originals / name, Path(folder, Path(name).name)
                if keeps and not cut.exists():
                    thin.cut_down(report, cut, keeps)
                path = str(cut if keeps else report)
                found[name, launch] = await call_json(
                    client, "diagnose", report=path, launch=launch
                )
    return found


async def main(originals):
    pairs = json.loads((real.corpus() / "fixes/pairs.json").read_text())
    sources = json.loads((real.corpus() / "fixes/sources.json").read_text())
    repository = {name: source["repo"] for name, source in sources.items()}
    held_out = sorted({repository[pair["before"]] for pair in pairs})[::3]
    scored = [pair for pair in pairs if is_winner(pair) or is_dud(pair, pairs)]
    rows = []
    for cut, keeps in CUTS.items():
        found = await diagnoses(originals, scored, keeps)
        if not keeps:
            print_times(found.values())
        scores = [Score(pair, found[launch_of(pair)]) for pair in scored]
        held = [score for score in scores if repository[score.pair["before"]] in held_out]
        rest = [score for score in scores if score not in held]
        for part, its in (("all", scores), ("two thirds", rest), ("the other third", held)):
            rows.append({"Reports": f"{cut}, {part}", **summary(its, pairs)})
    print("\n| " + " | ".join(rows[0]) + " |\n" + "|---" * len(rows[0]) + "|")
    for row in rows:
        print("| " + " | ".join(map(str, row.values())) + " |")
