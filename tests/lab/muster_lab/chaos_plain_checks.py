"""The checks of a chaos run that concern only plain work: labelled Jobs, lone pods and gangs of pods. No I/O."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from muster_lab.chaos_history import Change


@dataclass
class Work:
    first: Change  # its Job, or its first pod
    objects: dict[str, Change] = field(default_factory=dict)  # its Job or bare pods, by UID, until they are deleted
    wrappers: dict[str, Change] = field(default_factory=dict)  # by UID, deleted or not
    succeeded: set[str] = field(default_factory=set)  # the names of its objects
    pods_deleted: int = 0
    lost: set[str] = field(default_factory=set)  # the UIDs of its pods that went with their node
    has_ended_as_expected: bool = False

    def kind(self) -> str:
        return "Job" if self.first.kind == "Job" else "gang" if self.first.size > 1 else "lone pod"


class PlainReplay:
    def __init__(self) -> None:
        self.works: dict[str, Work] = {}
        self.is_cleaning_up = False

    def step(self, change: Change) -> Iterator[str]:
        """Yields what is wrong with the change."""
        work = self.works.setdefault(change.work, Work(change))
        if change.is_lost:
            work.lost.add(change.uid)
        if change.is_wrapper:
            yield from self._wrapper(work, change)
        elif change.expected:
            yield from self._object(work, change)
        if change.state == "Live" and not change.wrapper:
            yield "is past the gate, and belongs to no attempt"

    def unfinished(self) -> list[Change]:
        return [work.first for work in self.works.values() if not work.has_ended_as_expected]

    def kinds(self) -> Counter[str]:
        return Counter(work.kind() for work in self.works.values())

    def _wrapper(self, work: Work, change: Change) -> Iterator[str]:
        before = work.wrappers.get(change.uid)
        # Bare pods that are made again after a deletion are new work, and may get a new Wrapper.
        if not before and len(work.wrappers) > work.pods_deleted:
            yield "is one Wrapper too many"
        work.wrappers[change.uid] = change
        if before and change.attempt > before.attempt and work.kind() == "gang":
            present = sum(pod.state in ("Gated", "Succeeded") for pod in work.objects.values())
            if present < work.first.size:
                yield f"was admitted with {present} of {work.first.size} pods"
        if change.state == "Completed" and len(work.succeeded) < work.first.size:
            yield f"completed when only {sorted(work.succeeded)} had succeeded"
        work.has_ended_as_expected |= change.state == work.first.expected
        # Nothing but their user can replace bare pods, and the user may come too late.
        work.has_ended_as_expected |= change.state == "Failed" and work.kind() != "Job" and bool(work.lost)

    def _object(self, work: Work, change: Change) -> Iterator[str]:
        before = work.objects.get(change.uid)
        work.objects[change.uid] = change
        if change.deleted:
            del work.objects[change.uid]
        if change.state == "Succeeded":
            work.succeeded.add(change.name)
        if change.has_finalizer:
            yield "has a finalizer"
        if change.kind == "Job" and change.failed_pods > len(work.lost) and change.expected == "Completed":
            yield "has counted a failure that no node explains"
        if before and not before.stopping and (change.stopping or change.deleted) and not self.is_cleaning_up:
            wrapper = work.wrappers.get(change.wrapper)
            if change.is_lost or (wrapper and wrapper.causes.get(str(change.attempt)) == "Preempted"):
                work.pods_deleted += 1
            else:
                yield "was deleted, and was neither preempted nor lost with its node"
