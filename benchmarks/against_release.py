"""This tree's CPU time as a share of an earlier commit's, both measured in one run.

    against_release.py --reference FILE --predictions FILE [--config FILE] [--models 200]

It measures `driftline replay --format json` of the two files, start-up included, and a round of `fleet.py`. Without
the files it leaves the replay out, and with `--models 0` the round. It exits with 1 if a target is missed.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from harness import print_table, use_one_thread

ROOT = Path(__file__).resolve().parents[1]
RELEASE = "2961a9d"
FOLDERS = ("service", "detectors", "benchmarks")
REPLAY_TARGET, ROUND_TARGET = 0.4, 1 / 3


def python(tree: Path, *words: object) -> tuple[str, float]:
    """Runs Python on one tree's code. Gives what it printed, and its CPU seconds."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(str(tree / folder) for folder in FOLDERS)}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    # With -P, a script's own folder does not come before the tree's `benchmarks`.
    printed = subprocess.check_output([sys.executable, "-P", *map(str, words)], env=environment, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return printed, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def prepare(tree: Path) -> None:
    """Compiles the tree, which is no part of what is measured, and makes sure that it is the code that will run."""
    python(tree, "-m", "compileall", "-q", tree / "service", tree / "detectors")
    printed, _ = python(tree, "-c", "import driftline as a, driftline_detectors as b; print(a.__file__, b.__file__)")
    assert printed.count(str(tree)) == 2, f"an installed Driftline hides {tree}: {printed}"


def replay_seconds(tree: Path, arguments: argparse.Namespace) -> float:
    files = [f"--{name}={path}" for name in ("config", "reference", "predictions") if (path := vars(arguments)[name])]
    printed, seconds = python(tree, "-m", "driftline", "replay", "--format", "json", *files)
    print(f"{seconds:.1f} s for {len(json.loads(printed)['alerts'])} alerts", file=sys.stderr)
    return seconds


def round_seconds(tree: Path, arguments: argparse.Namespace) -> float:
    printed, seconds = python(tree, ROOT / "benchmarks" / "fleet.py", arguments.models, "--json")
    print(f"{seconds:.1f} s for the models' set-up and rounds", file=sys.stderr)
    return float(printed.splitlines()[-1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("reference", "predictions", "config"):
        parser.add_argument(f"--{name}", type=Path)
    parser.add_argument("--models", type=int, default=200)
    parser.add_argument("--commit", default=RELEASE)
    arguments = parser.parse_args()
    use_one_thread()
    cases: list[tuple[str, Callable[[Path, argparse.Namespace], float], float]] = []
    cases += [("a replay", replay_seconds, REPLAY_TARGET)] if arguments.predictions else []
    cases += [(f"a round over {arguments.models} models", round_seconds, ROUND_TARGET)] if arguments.models else []
    lines, missed = [], False
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", arguments.commit, *FOLDERS])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        trees = Path(folder), ROOT
        for tree in trees:
            prepare(tree)
        for name, measure, target in cases:
            old, new = (measure(tree, arguments) for tree in trees)
            lines.append([name, f"{old:.2f}", f"{new:.2f}", f"{new / old:.3f}", f"{target:.3f}"])
            missed |= new / old > target
    print_table(["CPU seconds of", arguments.commit, "this tree", "ratio", "target"], lines)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
