"""Compares Muster's node fit with the real kube-scheduler's, on seeded random clusters and gangs.

Each seed gives a case: two to five simulated nodes, other pods on them, and a gang of one to four pods with up to three
features. What Muster admits, the scheduler must bind whole. The pods of a gang that Muster refuses are then created
directly. If it is a single pod, the scheduler must refuse it too. A larger gang that the scheduler binds whole is only
counted, since Muster does not try every placement. The exit status is 1 after a mismatch.

With LAB_NEXT=1, cases also ask for devices as extended resources. A seed then gives another case.
"""

from __future__ import annotations

import argparse
import json
import os
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path

from muster_lab import controller
from muster_lab.console import STOP_SIGNALS, LabError, run_command, say
from muster_lab.fit import batch, features
from muster_lab.fit.batch import Outcome, Verdict
from muster_lab.measurements import positive

# A control plane is started for each batch, which is faster than deleting its objects.
_BATCH = 100


def _describe(outcome: Outcome) -> str:
    case, status = outcome.case, outcome.status
    lines = [
        f"seed {case.seed} ({', '.join(case.features)}): {outcome.verdict.value}",
        f"  Muster: {status.get('reason')}: {status.get('message')}",
    ]
    for pod in outcome.pods:
        place = pod["spec"].get("nodeName") or f"not bound: {batch.scheduler_words(pod).partition('preemption:')[0]}"
        lines.append(f"  {pod['metadata']['name']}: {place}")
    return "\n".join(lines)


def _save(outcome: Outcome, folder: Path) -> None:
    case = outcome.case
    folder.mkdir(parents=True, exist_ok=True)
    files = {
        "cluster": [*case.nodes, *case.objects, *case.others],
        "wrapper": [case.wrapper()],
        "direct-pods": case.direct_pods(),
        "pods-at-the-end": [{"apiVersion": "v1", "kind": "Pod", **pod} for pod in outcome.pods],
    }
    for name, items in files.items():
        listing = {"apiVersion": "v1", "kind": "List", "items": items}
        (folder / f"{name}.json").write_text(json.dumps(listing, indent=1))
    stopping = [f"  {pod['metadata']['name']} was deleted first, and stayed Terminating" for pod in case.stopping]
    (folder / "outcome.txt").write_text("\n".join([_describe(outcome), *stopping, json.dumps(outcome.status), ""]))


def _print_table(outcomes: list[Outcome]) -> None:
    rows = {name: [each for each in outcomes if name in each.case.features] for name in features.FEATURES}
    rows["all single pods"] = [each for each in outcomes if each.case.size == 1]
    rows["all cases"] = outcomes
    print(f"{'feature':<26}{'admitted':>10}{'refused':>10}{'gangs missed':>14}{'mismatches':>12}")
    for name, row in rows.items():
        if row:
            verdicts = Counter(each.verdict for each in row)
            admitted, refused = sum(each.is_admitted for each in row), sum(each.is_refused for each in row)
            wrong = sum(count for verdict, count in verdicts.items() if verdict.is_mismatch)
            print(f"{name:<26}{admitted:>10}{refused:>10}{verdicts[Verdict.GANG_MISSED]:>14}{wrong:>12}")


def main() -> None:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(prog="tests/lab/fit", description=__doc__, formatter_class=layout)
    parser.add_argument("--muster", type=Path, metavar="PATH", required=True, help="the binary to compare")
    parser.add_argument(
        "--cases", type=positive, default=1000, metavar="N", help="the seeds from 1 to N; default: 1000"
    )
    parser.add_argument("--seeds", type=positive, nargs="+", metavar="N", help="these seeds instead")
    parser.add_argument("--only", nargs="+", choices=features.FEATURES, metavar="FEATURE", help="one of: %(choices)s")
    parser.add_argument(
        "--save", type=Path, metavar="FOLDER", help="for mismatches and missed gangs; default: a new one"
    )
    args = parser.parse_args()
    muster, has_next = controller.binary(args.muster), bool(os.environ.get("LAB_NEXT"))
    if features.NEEDS_NEXT in (args.only or []) and not has_next:
        parser.error(f"{features.NEEDS_NEXT} needs LAB_NEXT=1")
    allowed = args.only or [name for name in features.FEATURES if has_next or name != features.NEEDS_NEXT]
    cases = [features.case(seed, allowed) for seed in sorted(set(args.seeds or range(1, args.cases + 1)))]

    began, folder = time.monotonic(), args.save
    handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    outcomes: list[Outcome] = []
    for start in range(0, len(cases), _BATCH):
        for outcome in batch.run(muster, cases[start : start + _BATCH]):
            outcomes.append(outcome)
            if outcome.verdict.is_mismatch:
                say(_describe(outcome))
                folder = folder or Path(tempfile.mkdtemp(prefix="muster-fit-"))
            if folder and (outcome.verdict.is_mismatch or outcome.verdict == Verdict.GANG_MISSED):
                _save(outcome, folder / str(outcome.case.seed))
        for number, handler in handlers.items():  # a workspace ignores them from its clean-up on
            signal.signal(number, handler)
    _print_table(outcomes)
    print(f"{len(outcomes)} cases in {time.monotonic() - began:.0f} s")
    if wrong := sum(each.verdict.is_mismatch for each in outcomes):
        raise LabError(f"Muster and the scheduler disagree on {wrong} cases, which are saved in {folder}")


if __name__ == "__main__":
    run_command(main)
