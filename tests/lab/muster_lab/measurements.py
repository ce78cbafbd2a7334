"""The commands of tests/lab/cluster that measure Muster. Each prints one line of JSON."""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from muster_lab import chaos, chaos_checks, chaos_history, controller
from muster_lab.api import Object
from muster_lab.benchmarks import big_gang, drain, queueing, scale, schedulers, side_by_side, spark_burst, whole_job
from muster_lab.benchmarks.scale_cluster import Sizes
from muster_lab.console import LabError

Arguments = argparse.Namespace
AnySystem = TypeVar("AnySystem", bound=side_by_side.System)
_BINARY = "the binary to measure"
_SCHEDULERS = (schedulers.Volcano, schedulers.YuniKorn, schedulers.Kai)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def add_commands(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    def add(
        name: str, summary: str, method: ModuleType, measure: Callable[[Arguments], Object], **sizes: int
    ) -> argparse.ArgumentParser:
        layout = argparse.RawDescriptionHelpFormatter
        command = commands.add_parser(name, help=summary, description=method.__doc__, formatter_class=layout)
        command.set_defaults(measure=measure)
        for size, default in sizes.items():
            flag = "--" + size.replace("_", "-")
            command.add_argument(flag, type=positive, default=default, metavar="N", help="default: %(default)s")
        return command

    command = add("drain", "run the queue benchmark", drain, _drain, gangs=2000, queues=10, rounds=3)
    benchmarks = [_add_systems(command, ["kueue"])]
    command = add("whole-job", "run the benchmark with pods", whole_job, _whole_job, gangs=500, pods=8, rounds=3)
    benchmarks.append(_add_systems(command, ["kueue", *(each.program for each in _SCHEDULERS)]))
    sizes = {"applications": 1000, "limit_seconds": 120, "rounds": 3}
    command = add("spark-burst", "run the Spark benchmark", spark_burst, _spark_burst, **sizes)
    benchmarks.append(_add_systems(command, list(spark_burst.SPECS)))

    sizes = {
        "wrappers": 20000,
        "nodes": 1000,
        "pods": 10000,
        "queues": 100,
        "quiet_seconds": 20,
        "patience_seconds": 300,
    }
    command = add("scale", "run the benchmark of a large cluster", scale, _scale, **sizes)
    several = f"{_BINARY}; may be repeated"
    command.add_argument("--muster", type=Path, metavar="PATH", required=True, action="append", help=several)
    benchmarks.append(command)

    command = add("big-gang", "run the benchmark of one large gang", big_gang, _big_gang, pods=2000)
    command.add_argument("--muster", type=Path, metavar="PATH", required=True, help=_BINARY)
    stock = "leave the controller manager's and the scheduler's as Kubernetes ships them"
    command.add_argument("--stock-rate-limits", action="store_true", help=stock)
    benchmarks.append(command)

    for command in benchmarks:
        command.add_argument("--no-policy", action="store_true", help="run Muster without crds/policy/")

    command = add("chaos", "check Muster's promises under faults", chaos, _chaos, wrappers=1000, seed=1)
    source = command.add_mutually_exclusive_group(required=True)
    source.add_argument("--muster", type=Path, metavar="PATH", help="the binary to run")
    source.add_argument("--check", type=Path, metavar="FILE", help="run nothing, and check a saved history")
    command.add_argument("--history", type=Path, metavar="FILE", help="save what was observed, a change a line")


def _add_systems(command: argparse.ArgumentParser, peers: Sequence[str]) -> argparse.ArgumentParser:
    several = f"{_BINARY}; may be repeated"
    command.add_argument("--muster", type=Path, metavar="PATH", action="append", default=[], help=several)
    for peer in peers:
        source = "the source of a release, with the programs that you have built in bin/"
        command.add_argument(f"--{peer}", type=Path, metavar="FOLDER", help=source)
    command.add_argument("--only", nargs="+", metavar="NAME", help="run only these systems")
    command.add_argument(side_by_side.ONE_RUN, help=argparse.SUPPRESS)
    return command


def report(args: Arguments) -> None:
    figures = args.measure(args)
    print(json.dumps(figures))
    if figures.get("violations"):
        raise LabError(f"violations: {figures['violations']}. The first: {figures['first_violations'][0]}")


def _compare(args: Arguments, systems: Sequence[AnySystem], measure: Callable[[AnySystem], Object]) -> Object:
    by_name = {system.name: system for system in systems}
    if args.one_run:
        side_by_side.enter_network(by_name[args.one_run])
        return measure(by_name[args.one_run])
    if not by_name:
        raise LabError("name a program to measure, as with --muster")
    if unknown := [name for name in args.only or [] if name not in by_name]:
        raise LabError(f"--only names {unknown[0]}, but with these flags the systems are {', '.join(by_name)}")
    return side_by_side.compare([by_name[name] for name in args.only or by_name], args.rounds)


def _musters(args: Arguments) -> dict[str, Path]:
    """The first is named muster, and the next muster2."""
    return {f"muster{at + 1 if at else ''}": controller.binary(path) for at, path in enumerate(args.muster)}


def _queueing(args: Arguments) -> list[queueing.Queueing]:
    systems = [queueing.Queueing()]
    for name, binary in _musters(args).items():
        systems.append(queueing.Muster(name, binary, policy=not args.no_policy))
        systems.append(queueing.MusterByLabel(f"{name}-by-label", binary, policy=not args.no_policy))
    return [*systems, *(queueing.Kueue(args.kueue, tuned=tuned) for tuned in (False, True) if args.kueue)]


def _drain(args: Arguments) -> Object:
    return _compare(args, _queueing(args), lambda system: drain.measure(system, args.gangs, args.queues))


def _whole_job(args: Arguments) -> Object:
    systems = _queueing(args)
    for scheduler in _SCHEDULERS:
        if release := getattr(args, scheduler.program):
            systems += [scheduler(release, tuned=tuned) for tuned in (False, True)]
    return _compare(args, systems, lambda system: whole_job.measure(system, args.gangs, args.pods))


def _spark_burst(args: Arguments) -> Object:
    systems: list[spark_burst.Submitter] = []
    for api in spark_burst.SPECS:
        systems += [spark_burst.Muster(*each, api, policy=not args.no_policy) for each in _musters(args).items()]
        if release := getattr(args, api):
            systems += [spark_burst.Operator(api, release, tuned=tuned) for tuned in (False, True)]
    return _compare(args, systems, lambda system: spark_burst.measure(system, args.applications, args.limit_seconds))


def _scale(args: Arguments) -> Object:
    binaries = [controller.binary(path) for path in args.muster]
    sizes = Sizes(args.wrappers, args.nodes, args.pods, args.queues)
    return scale.measure(binaries, sizes, args.quiet_seconds, args.patience_seconds, policy=not args.no_policy)


def _big_gang(args: Arguments) -> Object:
    muster = controller.binary(args.muster)
    return big_gang.measure(muster, args.pods, policy=not args.no_policy, stock_rate_limits=args.stock_rate_limits)


def _chaos(args: Arguments) -> Object:
    if args.check:
        return chaos_checks.verdict(chaos_history.load(args.check))
    if args.history:
        try:
            args.history.touch()  # now, and not after the whole run
        except OSError as error:
            raise LabError(f"cannot write {args.history}: {error.strerror}") from error
    return chaos.run(controller.binary(args.muster), args.wrappers, args.seed, args.history)
