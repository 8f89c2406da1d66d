"""Our time and loss over the peers', on the same work in the same run. Needs the `peers` extra.

    python benchmarks/compare.py [RACE ...] [--scale F] [--seed N] [--turns N] [--chart FILE]
    python benchmarks/compare.py --table clicks.csv --target clicked [--ids ad site] [--regress]

The second form compares the boosters' defaults on your own data.
"""

import argparse
import math
import time
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from quality import default_boosters, loss_of, split
from races import PEERLESS, RACES, Race


def run(name: str, race: Race, turns: int) -> float:
    """Runners take turns, and each keeps its best time. Print a row; return the ratio."""
    seconds, losses = dict.fromkeys(race.runners, math.inf), {}
    for turn in range(turns):
        for who, runner in race.runners.items():
            start = time.perf_counter()
            result = runner()
            seconds[who] = min(seconds[who], time.perf_counter() - start)
            if race.loss and turn == 0:
                losses[who] = race.loss(result)
    ours = seconds.pop("ours")
    peer = min(seconds, key=seconds.__getitem__)
    loss = f"{losses.pop('ours') / min(losses.values()):.3f}" if losses else ""
    print(f"| {name} | {ours:.3g} s | {peer} | {ours / seconds[peer]:.3f} | {loss} |", flush=True)
    return ours / seconds[peer]


def defaults_on(path: str, target: str, ids: list[str], regresses: bool, seed: int) -> Race:
    table = pd.read_csv(path)
    y = table.pop(target) if regresses else pd.factorize(table.pop(target))[0]
    X, X_test, y, y_test = split(table, y, ids)
    models = default_boosters(X, regresses, seed)
    runners = {name: partial(model.fit, X, y) for name, model in models.items()}
    return Race(runners, lambda model: loss_of(model, X_test, y_test, regresses))


def draw(ratios: dict[str, float], path: str) -> None:
    figure, axes = plt.subplots(figsize=(7, 1 + 0.27 * len(ratios)), layout="constrained")
    values = np.array(list(ratios.values()))
    colors = np.where(values < 1, "tab:blue", "tab:red")
    axes.bar_label(
        axes.barh(list(ratios), values - 1, left=1, color=colors),
        [f"{v:.2g}" for v in values],
        padding=3,
    )
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlim=(values.min() / 2, max(values.max(), 1) * 2))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("our time over the fastest peer's; below 1 we are faster")
    axes.invert_yaxis()
    figure.savefig(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("races", nargs="*", metavar="RACE", help=", ".join(RACES))
    parser.add_argument("--scale", type=float, default=1.0, help="1 is a million rows")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--turns", type=int, default=2)
    parser.add_argument("--chart", help="where to draw the ratios")
    parser.add_argument("--table", help="a CSV file with a header")
    parser.add_argument("--target", default="y", help="its column to predict")
    parser.add_argument("--ids", nargs="*", default=[], help="its numeric columns that hold ids")
    parser.add_argument("--regress", action="store_true")
    args = parser.parse_args()
    if unknown := set(args.races) - set(RACES):
        parser.error(f"no such race: {', '.join(unknown)}")
    print("| job | ours | fastest peer | time ratio | loss ratio |\n|---|---|---|---|---|")
    if args.table:
        race = defaults_on(args.table, args.target, args.ids, args.regress, args.seed)
        run(args.table, race, args.turns)
    else:
        n_rows, ratios = int(1e6 * args.scale), {}
        for name in args.races or RACES:
            ratios[name] = run(
                name, RACES[name](n_rows, np.random.default_rng(args.seed)), args.turns
            )
        if args.chart:
            draw({name: ratios[name] for name in ratios if name not in PEERLESS}, args.chart)
