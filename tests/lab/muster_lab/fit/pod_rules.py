"""Adds taints, pod affinity and topology spread to a case."""

from __future__ import annotations

from muster_lab.api import Object
from muster_lab.fit.case import HOST, ZONE, Case

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def _require(spec: Object, kind: str, term: Object) -> None:
    spec.setdefault("affinity", {}).setdefault(kind, {}).setdefault(_REQUIRED, []).append(term)


def _term(case: Case, **labels: str) -> Object:
    selector: Object = {"matchLabels": labels}
    if case.chance(0.3):
        selector = {"matchExpressions": [{"key": key, "operator": "In", "values": [labels[key]]} for key in labels]}
    return {"labelSelector": selector, "topologyKey": case.dice.choice([HOST, case.key("rack"), ZONE])}


def _reaching(case: Case, namespace: str) -> Object:
    """The ways in which a term may name another namespace, one of which is not to."""
    by_label = {"namespaceSelector": {"matchLabels": {"team": namespace}}}
    ways: list[Object] = [{}, {"namespaces": [namespace]}, by_label, {"namespaceSelector": {}}]
    return case.dice.choice(ways)


def _add_others(case: Case, most: int, **labels: str) -> list[Object]:
    namespaces = [case.name, case.name, case.neighbour]
    pods = [case.add_other(None, case.dice.choice(namespaces), **labels) for _ in range(case.dice.randint(1, most))]
    case.stopping += [pod for pod in pods if case.chance(0.1)]
    return pods


def taints(case: Case) -> None:
    for node in case.nodes:
        if case.chance(0.6):
            effect = case.dice.choice(["NoSchedule", "NoSchedule", "NoExecute", "PreferNoSchedule"])
            node["spec"]["taints"] = [{"key": "kept", "value": case.dice.choice("xy"), "effect": effect}]
    tolerations = [
        {"key": "kept", "value": "x"},
        {"key": "kept", "operator": "Exists", "effect": "NoSchedule"},
        {"key": "other", "operator": "Exists"},
    ]
    for group in case.some_groups():
        group.spec["tolerations"] = [case.dice.choice(tolerations)]


def own_affinity(case: Case) -> None:
    for group in case.some_groups():
        own = {"role": group.name} if case.chance(0.5) else {}
        _require(group.spec, "podAffinity", _term(case, app=case.name, **own))
    if case.chance(0.3):
        _add_others(case, 1, **case.groups[0].labels)


def own_anti_affinity(case: Case) -> None:
    for group in case.some_groups():
        own = {"role": group.name} if case.chance(0.5) else {}
        term = _term(case, app=case.name, **own)
        if case.chance(0.3):
            term[case.dice.choice(["matchLabelKeys", "mismatchLabelKeys"])] = ["version"]
        _require(group.spec, "podAntiAffinity", term)
    if case.size == 1 or case.chance(0.3):
        _add_others(case, 3, **{**case.groups[0].labels, "version": case.dice.choice(["old", "new"])})


def between_groups(case: Case) -> None:
    """Now and then the group that the rule names does not exist."""
    if len(case.groups) == 1 and case.chance(0.85):
        case.add_group("b", case.dice.randint(1, 2))
    group = case.dice.choice(case.groups)
    kind = case.dice.choice(["podAffinity", "podAntiAffinity"])
    _require(group.spec, kind, _term(case, app=case.name, role="b" if group.name == "a" else "a"))


def affinity_to_others(case: Case) -> None:
    namespace = _add_others(case, 2, cache=case.name)[0]["metadata"]["namespace"]
    for group in case.some_groups():
        for _ in range(case.dice.choice([1, 1, 2])):
            reach = _reaching(case, namespace if case.chance(0.8) else case.neighbour)
            _require(group.spec, "podAffinity", {**_term(case, cache=case.name), **reach})


def anti_affinity_to_others(case: Case) -> None:
    _add_others(case, 3, noisy=case.name)
    for group in case.some_groups():
        _require(group.spec, "podAntiAffinity", {**_term(case, noisy=case.name), **_reaching(case, case.neighbour)})


def anti_affinity_of_others(case: Case) -> None:
    for pod in _add_others(case, 3):
        role = {"role": case.dice.choice("ab")} if case.chance(0.3) else {}
        _require(pod["spec"], "podAntiAffinity", {**_term(case, app=case.name, **role), **_reaching(case, case.name)})


def _constraint(case: Case, level: str, labels: dict[str, str]) -> Object:
    dice = case.dice
    constraint: Object = {
        "maxSkew": dice.choice([1, 1, 1, 2]),
        "topologyKey": case.key(level),
        "whenUnsatisfiable": "DoNotSchedule" if case.chance(0.9) else "ScheduleAnyway",
        "labelSelector": {"matchLabels": labels},
    }
    if case.chance(0.25) and constraint["whenUnsatisfiable"] == "DoNotSchedule":
        constraint["minDomains"] = dice.randint(2, 4)
    if case.chance(0.3):
        constraint["nodeAffinityPolicy"] = "Ignore"
    elif level != "rack" and case.chance(0.5):
        constraint["topologyKey"] = HOST if level == "host" else ZONE
    if case.chance(0.3):
        constraint["nodeTaintsPolicy"] = "Honor"
    if case.chance(0.3):
        constraint["matchLabelKeys"] = [dice.choice(["version", "batch.kubernetes.io/job-name"])]
    return constraint


def spread(case: Case) -> None:
    for group in case.some_groups():
        labels = {"app": case.name, **({"role": group.name} if case.chance(0.4) else {})}
        levels = case.dice.sample(["host", "rack", "zone"], case.dice.choice([1, 1, 2]))
        group.spec["topologySpreadConstraints"] = [_constraint(case, level, labels) for level in levels]
    for version in ("old", "new"):
        if case.size == 1 or case.chance(0.4):
            _add_others(case, 3, **{**case.groups[0].labels, "version": version})
