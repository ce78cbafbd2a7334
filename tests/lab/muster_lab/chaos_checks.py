"""Replays the history of a chaos run, and checks the promises after every change. No I/O."""

from __future__ import annotations

from collections import Counter
from dataclasses import astuple, dataclass, field

from muster_lab.api import Object
from muster_lab.chaos_history import CLEAN_UP, FINAL, Change
from muster_lab.chaos_plain_checks import PlainReplay
from muster_lab.chaos_work import RETRIES

_ACTIVE = ("Starting", "Running", "RunningHoldCompletion")
_SHOWN = 20


@dataclass
class Attempt:
    admitted: int  # the revision
    created: set[str] = field(default_factory=set)
    succeeded: set[str] = field(default_factory=set)
    has_failed_pod: bool = False
    has_ended_pod: bool = False
    has_lost_pod: bool = False
    has_succeeded_pod: bool = False


@dataclass(frozen=True)
class Usage:
    pods: int = 0  # in millicores
    booked: int = 0  # in millicores, with the pods
    wrappers: int = 0

    def plus(self, other: Usage, sign: int = 1) -> Usage:
        return Usage(*(mine + sign * theirs for mine, theirs in zip(astuple(self), astuple(other))))


@dataclass
class Life:
    record: Change
    attempts: dict[int, Attempt] = field(default_factory=dict)
    live: dict[str, Change] = field(default_factory=dict)  # pods past the gate that have not ended, stopping or not
    retries: int = 0
    has_ended_job: bool = False  # a labelled Job, which the pods of an earlier attempt can have ended
    charged: Usage = field(default_factory=Usage)

    def usage(self) -> Usage:
        return Usage(pods=self.in_pods(), booked=self.holding(), wrappers=self.is_active())

    def in_pods(self) -> int:
        return sum(pod.millicores for pod in self.live.values())

    def holding(self) -> int:
        """The least that Muster can have booked: the whole gang until a pod of it ends, and its pods in any case."""
        attempt = self.attempts.get(self.record.attempt)
        is_whole = self.is_active() and attempt and not attempt.has_ended_pod and not self.has_ended_job
        return max(self.in_pods(), self.record.millicores if is_whole else 0)

    def is_active(self) -> bool:
        return self.record.state in _ACTIVE and not self.record.deleted

    def limits(self) -> list[str]:
        steps = self.record.queue.split(".")
        queues = [f"Queue {'.'.join(steps[: depth + 1])}" for depth in range(len(steps))]
        return [*queues, f"ResourceQuota {self.record.namespace}"]


class Replay:
    def __init__(self) -> None:
        self.violations: list[str] = []
        self.lives: dict[str, Life] = {}
        self.limits: dict[str, Change] = {}
        self.peaks: Counter[str] = Counter()
        self.causes: Counter[str] = Counter()
        self.created: Counter[str] = Counter()
        self.stopped: set[str] = set()  # pods that were deleted while they ran
        self.plain = PlainReplay()
        self._present: dict[str, Change] = {}
        self._usage: dict[str, Usage] = {}
        self._preempting: set[str] = set()
        self._last_preempting = 0
        self._late_pods: set[str] = set()  # made for an attempt that had ended, under a ResourceQuota
        self._last_late_pod = 0

    def step(self, change: Change) -> None:
        if change.kind == CLEAN_UP:
            self.plain.is_cleaning_up = True
            for record in self._unfinished():
                self._violation(record, f"was stuck as {record.state} ({record.reason})")
            return
        is_new = change.uid not in self._present
        self._present[change.uid] = change
        if change.deleted:
            del self._present[change.uid]
        if self._preempting:
            self._last_preempting = change.revision
        if change.kind == "Pod":
            self._note_late_pod(change, is_new=is_new)
        if change.work:
            for what in self.plain.step(change):
                self._violation(change, what)
            if change.kind == "Job" and change.state:
                for uid in self.plain.works[change.work].wrappers:
                    self.lives[uid].has_ended_job = True
                    self._charge(self.lives[uid], change)
            if not change.wrapper:
                self.created[change.kind] += is_new
                return
        if not change.wrapper:
            self.limits[f"{change.kind} {change.namespace or change.name}"] = change
            return
        if change.is_wrapper:
            self._record(self.lives.setdefault(change.uid, Life(change)), change)
        else:
            self._made(self.lives[change.wrapper], change, is_new=is_new)
        self._charge(self.lives[change.wrapper], change)

    def end(self) -> None:
        for first in self.plain.unfinished():
            self._violation(first, f"never had a Wrapper that ended as {first.expected}")
        for life in (life for life in self.lives.values() if not life.record.work):
            if (record := life.record).state != record.expected:
                self._violation(record, f"ended as {record.state} ({record.reason}), and not as {record.expected}")
            elif record.state == "Failed" and life.retries < RETRIES:
                self._violation(record, "failed with a retry left")
        for change in self._present.values():
            if change.wrapper or change.work:
                self._violation(change, "is left")
            elif change.in_use:
                self._violation(change, "still shows usage")

    def _unfinished(self) -> list[Change]:
        """The Wrappers of unfinished work. A pod that is made again after its gang has completed is not such work."""
        works = {"", *(first.work for first in self.plain.unfinished())}
        records = (each for each in self._present.values() if each.is_wrapper and each.work in works)
        return [record for record in records if record.state not in FINAL]

    def _violation(self, change: Change, what: str) -> None:
        self.violations.append(f"revision {change.revision}: {change.kind} {change.namespace}/{change.name} {what}")

    def _note_late_pod(self, pod: Change, *, is_new: bool) -> None:
        """A Job controller that is behind makes pods for a Job that has been deleted or suspended. They use quota."""
        if is_new and self._has_quota(pod) and not self._has_attempt(pod):
            self._late_pods.add(pod.uid)
        if self._late_pods:
            self._last_late_pod = pod.revision
        if pod.deleted or pod.state != "Gated":
            self._late_pods.discard(pod.uid)

    def _has_quota(self, change: Change) -> bool:
        return f"ResourceQuota {change.namespace}" in self.limits

    def _has_attempt(self, pod: Change) -> bool:
        if life := self.lives.get(pod.wrapper):
            return life.is_active() and life.record.attempt == pod.attempt
        return any(life.record.work == pod.work and life.is_active() for life in self.lives.values())

    def _record(self, life: Life, change: Change) -> None:
        before, life.record = life.record, change
        (self._preempting.add if change.reason == "Preempting" else self._preempting.discard)(change.uid)
        if before.state in FINAL and change.state != before.state:
            self._violation(change, f"went from {before.state} to {change.state}")
        if change.attempt not in (before.attempt, before.attempt + 1):
            self._violation(change, f"went from attempt {before.attempt} to {change.attempt}")
        if change.attempt > before.attempt:
            life.attempts[change.attempt] = Attempt(change.revision)
            if before.attempt in life.attempts:
                self._cause(life, life.attempts[before.attempt], change.causes.get(str(before.attempt), "none"))
        if change.state == "Completed" != before.state and not change.work:
            last = life.attempts.get(change.attempt, Attempt(0))
            has_succeeded_pod = any(each.has_succeeded_pod for each in life.attempts.values())
            if not (last.succeeded.issuperset(change.tasks) if change.tasks else has_succeeded_pod):
                self._violation(change, f"completed when {sorted(last.succeeded)} of {change.tasks} had succeeded")

    def _cause(self, life: Life, ended: Attempt, cause: str) -> None:
        """Only a failing, lost or late pod, or a preemptor, ends an attempt here. Each must have been seen."""
        self.causes[cause] += 1
        life.retries += cause == "ItemFailed"
        seen = {
            "ItemFailed": ended.has_failed_pod and life.record.expected == "Failed" and life.retries <= RETRIES,
            "Disrupted": ended.has_lost_pod,
            "Preempted": self._last_preempting > ended.admitted,
            "RoomLost": self._has_quota(life.record) and self._last_late_pod > ended.admitted,
        }
        if not seen.get(cause):
            self._violation(life.record, f"began attempt {life.record.attempt} without a cause (recorded: {cause})")

    def _made(self, life: Life, change: Change, *, is_new: bool) -> None:
        attempt = life.attempts.get(change.attempt)
        if not attempt:
            self._violation(change, f"exists before the admission of attempt {change.attempt} is stored")
            return
        is_live = change.state == "Live" and not change.deleted
        begins = (is_new and change.item) or (is_live and change.uid not in life.live)
        if begins and (others := {pod.attempt for pod in life.live.values()} - {change.attempt}):
            self._violation(change, f"of attempt {change.attempt} overlaps attempt {min(others)}")
        self.created[change.kind] += is_new
        if is_new and change.item:
            if change.item in attempt.created:
                self._violation(change, f"was created twice in attempt {change.attempt}")
            if not attempt.succeeded.issuperset(life.record.after.get(change.item, [])):
                self._violation(change, "was created before the item that it comes after had succeeded")
            attempt.created.add(change.item)
        if change.item and change.state == "Succeeded":
            attempt.succeeded.add(change.item)
        attempt.has_lost_pod |= change.is_lost
        attempt.has_succeeded_pod |= change.kind == "Pod" and change.state == "Succeeded"
        if is_live:
            life.live[change.uid] = change
            if change.stopping:
                self.stopped.add(change.uid)
        elif life.live.pop(change.uid, None):
            attempt.has_ended_pod = True
            attempt.has_failed_pod |= change.state == "Failed"

    def _charge(self, life: Life, change: Change) -> None:
        more = life.usage().plus(life.charged, -1)
        life.charged = life.usage()
        for name in life.limits():
            total = self._usage[name] = self._usage.get(name, Usage()).plus(more)
            if not (limit := self.limits.get(name)):
                continue
            self.peaks[name] = max(self.peaks[name], total.booked)
            # A pod that starts within its gang's booking adds nothing to that, so the pods are checked apart.
            for what, added, amount in (("pods", more.pods, total.pods), ("bookings", more.booked, total.booked)):
                if added > 0 and amount > limit.millicores:
                    excess = f"{amount}m of {limit.millicores}m"
                    self._violation(change, f"took the {what} of {name} to {excess}: {self._holders(name)}")
            if more.wrappers > 0 and 0 < limit.max_running < total.wrappers:
                self._violation(change, f"took {name} to {total.wrappers} wrappers of {limit.max_running}")

    def _holders(self, limit: str) -> str:
        """Who holds what, so that a violation can be traced without its history."""
        return "; ".join(
            f"{life.record.name} ({life.record.state} at revision {life.record.revision}) books "
            f"{life.charged.booked}m and runs {life.charged.pods}m"
            for life in self.lives.values()
            if life.charged.booked and limit in life.limits()
        )


def verdict(history: list[Change]) -> Object:
    replay = Replay()
    for change in history:
        replay.step(change)
    replay.end()
    if not replay.lives:
        replay.violations.append("the history has no wrapper")
    return {
        "violations": len(replay.violations),
        "first_violations": replay.violations[:_SHOWN],
        "changes_checked": len(history),
        "wrappers": Counter(life.record.state for life in replay.lives.values()),
        "plain_work": replay.plain.kinds(),
        "bare_pods_deleted": sum(work.pods_deleted for work in replay.plain.works.values()),
        "further_attempts": replay.causes,
        "objects_created": replay.created,
        "pods_stopped": len(replay.stopped),
        "pods_lost_with_their_node": len({change.uid for change in history if change.is_lost}),
        "peak_cpu": {
            name: f"{replay.peaks[name] / 1000:g} of {limit.millicores / 1000:g}"
            for name, limit in replay.limits.items()
        },
    }
