"""Adds devices, and claims for them, to a case."""

from __future__ import annotations

from muster_lab.api import Object
from muster_lab.fit.case import HOST, Case

_API = "resource.k8s.io/v1"


def _driver(case: Case) -> str:
    return f"gpu.{case.name}.lab.example"


def _selectors(expression: str) -> list[Object]:
    return [{"cel": {"expression": expression}}]


def _device(case: Case, index: int) -> Object:
    dice = case.dice
    attributes: Object = {
        "model": {"string": dice.choice(["A100", "H100"])},
        "numa": {"int": dice.randrange(2)},
        "firmware": {"version": dice.choice(["1.9.0", "1.10.0", "2.0.0-rc.1"])},
    }
    if case.chance(0.5):
        attributes["lab.example/link"] = {"string": dice.choice("xy")}
    capacity = {"memory": {"value": dice.choice(["40Gi", "80Gi", "80G"])}}
    return {"name": f"gpu-{index}", "attributes": attributes, "capacity": capacity}


def _add_slice(case: Case, pool: str, count: int, generation: int = 2, **place: object) -> None:
    spec = {
        "driver": _driver(case),
        "pool": {"name": pool, "generation": generation, "resourceSliceCount": 1},
        "devices": [_device(case, index) for index in range(count)],
    }
    case.add(_API, "ResourceSlice", f"{pool}-{generation}", spec={**spec, **place})


def _claim(case: Case, spec: Object, devices: Object, *, shared: bool = False) -> Object:
    """Gives a pod spec a claim of its own for each pod, or one that its pods share. Returns the reference."""
    name = f"claim-{len(case.objects)}"
    if shared:
        case.add(_API, "ResourceClaim", name, case.name, spec={"devices": devices})
    else:
        case.add(_API, "ResourceClaimTemplate", name, case.name, spec={"spec": {"devices": devices}})
    reference = {"name": name, "resourceClaimName" if shared else "resourceClaimTemplateName": name}
    spec.setdefault("resourceClaims", []).append(reference)
    return reference


def _exactly(case: Case, name: str = "gpu", **request: object) -> Object:
    return {"name": name, "exactly": {"deviceClassName": case.name, **request}}


def _add_user(case: Case, node: Object) -> Object:
    """Another pod that needs a device, and so is left for the scheduler to bind. Returns its spec."""
    spec: Object = case.add_other(node)["spec"]
    spec["nodeSelector"] = {HOST: spec.pop("nodeName")}
    return spec


def _install(case: Case) -> None:
    """Up to six devices on each node, of which one may be in use. Does nothing the second time."""
    if any(each["kind"] == "DeviceClass" for each in case.objects):
        return
    own = f"device.driver == '{_driver(case)}'"
    case.add(_API, "DeviceClass", case.name, spec={"selectors": _selectors(own)})
    newer = f"{own} && device.attributes['{_driver(case)}'].model == 'H100'"
    case.add(_API, "DeviceClass", f"{case.name}-h100", spec={"selectors": _selectors(newer)})
    for node in case.nodes:
        name, count = node["metadata"]["name"], case.dice.choice([0, 1, 2, 3, 4, 6])
        if count:
            _add_slice(case, name, count, nodeName=name)
            if case.chance(0.15):
                _add_slice(case, name, 4, generation=1, nodeName=name)
            if case.chance(0.3):
                _claim(case, _add_user(case, node), {"requests": [_exactly(case)]})


def _wish(case: Case) -> Object:
    attributes, memory = f"device.attributes['{_driver(case)}']", f"device.capacity['{_driver(case)}'].memory"
    expressions = [
        f"{attributes}.model == 'A100'",
        f"{attributes}.model.lowerAscii().matches('^h[0-9]+$')",
        f"{memory}.compareTo(quantity('75Gi')) >= 0",
        f"{attributes}.firmware.isGreaterThan(semver('1.9.5'))",
        f"cel.bind(a, {attributes}, a.numa in [1, 2] || a.model != 'A100')",
        "device.attributes['lab.example'].?link.orValue('x') == 'x'",
        "has(device.attributes['lab.example'].link)",
    ]
    wish: Object = {"deviceClassName": case.name + case.dice.choice(["", "", "-h100"])}
    wish["count"] = case.dice.choice([1, 1, 2])
    if case.chance(0.7):
        wish["selectors"] = _selectors(case.dice.choice(expressions))
    return wish


def selected_devices(case: Case) -> None:
    _install(case)
    for group in case.some_groups():
        requests = [_exactly(case, f"r{index}", **_wish(case)) for index in range(case.dice.choice([1, 1, 2]))]
        _claim(case, group.spec, {"requests": requests})


def first_available(case: Case) -> None:
    _install(case)
    for group in case.some_groups():
        choices = [{"name": f"c{index}", **_wish(case)} for index in range(case.dice.randint(2, 3))]
        _claim(case, group.spec, {"requests": [{"name": "gpu", "firstAvailable": choices}]})


def shared_claim(case: Case) -> None:
    _install(case)
    first, *rest = case.some_groups()
    slices = [each["spec"] for each in case.objects if each["kind"] == "ResourceSlice"]
    roomy = [each.get("nodeName") for each in slices if len(each["devices"]) > 1 and each["pool"]["generation"] == 2]
    nodes = [node for node in case.nodes if node["metadata"]["name"] in roomy]
    is_in_use = bool(nodes) and case.chance(0.4)
    request = _exactly(case) if is_in_use else _exactly(case, **_wish(case))
    reference = _claim(case, first.spec, {"requests": [request]}, shared=True)
    for spec in [group.spec for group in rest] + ([_add_user(case, case.dice.choice(nodes))] if is_in_use else []):
        spec.setdefault("resourceClaims", []).append(reference)


def match_attribute(case: Case) -> None:
    _install(case)
    for group in case.some_groups():
        pair = [_exactly(case, "one"), _exactly(case, "two", **{**_wish(case), "count": 1})]
        requests = pair if case.chance(0.35) else [_exactly(case, count=2)]
        name = case.dice.choice([f"{_driver(case)}/numa", f"{_driver(case)}/model", "lab.example/link"])
        _claim(case, group.spec, {"requests": requests, "constraints": [{"matchAttribute": name}]})


def all_devices(case: Case) -> None:
    _install(case)
    for group in case.some_groups():
        wish = {key: value for key, value in _wish(case).items() if key != "count"}
        _claim(case, group.spec, {"requests": [_exactly(case, **wish, allocationMode="All")]})


def rack_devices(case: Case) -> None:
    """Devices that every node of a rack can reach."""
    _install(case)
    for rack in case.values(case.key("rack")):
        if case.chance(0.6):
            term = {"matchExpressions": [{"key": case.key("rack"), "operator": "In", "values": [rack]}]}
            _add_slice(case, rack, case.dice.randint(1, 2), nodeSelector={"nodeSelectorTerms": [term]})
    for group in case.some_groups():
        _claim(case, group.spec, {"requests": [_exactly(case, count=case.dice.randint(1, 3))]})


def extended_resource(case: Case) -> None:
    """A plain request that a class serves, and that a device plugin serves on some nodes without slices.

    The implicit name deviceclass.resource.kubernetes.io/CLASS is left out: the lab's scheduler ignores such a request.
    """
    _install(case)
    resource = case.key("gpu")
    next(each for each in case.objects if each["kind"] == "DeviceClass")["spec"]["extendedResourceName"] = resource
    with_slices = {each["spec"].get("nodeName") for each in case.objects if each["kind"] == "ResourceSlice"}
    for node in case.nodes:
        if node["metadata"]["name"] not in with_slices and case.chance(0.5):
            node["status"]["allocatable"][resource] = "2"
    for group in case.some_groups():
        resources, amount = group.spec["containers"][0]["resources"], str(case.dice.randint(1, 3))
        resources["requests"][resource], resources["limits"] = amount, {resource: amount}
