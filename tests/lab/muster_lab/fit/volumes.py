"""Adds volumes to a case, and plays the provisioner of its storage classes."""

from __future__ import annotations

from muster_lab.api import Object
from muster_lab.fit.case import HOST, ZONE, Case

_STORAGE, _SIZE = "storage.k8s.io/v1", {"storage": "1Gi"}
SELECTED_NODE = "volume.kubernetes.io/selected-node"


def _driver(name: str) -> str:
    return f"disk.{name}.lab.example"


def _volume_spec(case_name: str, name: str, mode: str, key: str = "", values: list[str] | None = None) -> Object:
    spec: Object = {
        "capacity": _SIZE,
        "accessModes": [mode],
        "csi": {"driver": _driver(case_name), "volumeHandle": name},
    }
    if key:
        term = {"matchExpressions": [{"key": key, "operator": "In", "values": values}]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    return spec


def _claim_spec(mode: str, storage_class: str) -> Object:
    return {"accessModes": [mode], "resources": {"requests": _SIZE}, "storageClassName": storage_class}


def _bound_claim(case: Case, mode: str = "ReadWriteMany", key: str = "", values: list[str] | None = None) -> Object:
    """Returns its volume, which has the same name."""
    name = f"{case.name}-{len(case.objects)}"
    volume = case.add("v1", "PersistentVolume", name, spec=_volume_spec(case.name, name, mode, key, values))
    case.add("v1", "PersistentVolumeClaim", name, case.name, spec={**_claim_spec(mode, ""), "volumeName": name})
    return volume


def _mount(spec: Object, named: Object) -> None:
    volumes = spec.setdefault("volumes", [])
    volumes.append({"name": f"v{len(volumes)}", "persistentVolumeClaim": {"claimName": named["metadata"]["name"]}})


def _mount_own(spec: Object, storage_class: str) -> None:
    """A claim for each pod."""
    volumes, template = spec.setdefault("volumes", []), {"spec": _claim_spec("ReadWriteOnce", storage_class)}
    volumes.append({"name": f"v{len(volumes)}", "ephemeral": {"volumeClaimTemplate": template}})


def _storage_class(case: Case, provisioner: str = "", **more: object) -> str:
    name, mode = f"{case.name}-{len(case.objects)}", "WaitForFirstConsumer"
    made = case.add(_STORAGE, "StorageClass", name, provisioner=provisioner or _driver(case.name))
    made.update(volumeBindingMode=mode, **more)
    return name


def _register_driver(case: Case, node: Object) -> Object:
    """Returns the driver's entry in the node's CSINode."""
    name = node["metadata"]["name"]
    known = [each for each in case.objects if (each["kind"], each["metadata"]["name"]) == ("CSINode", name)]
    spec = {"drivers": [{"name": _driver(case.name), "nodeID": name}]}
    driver: Object = (known[0] if known else case.add(_STORAGE, "CSINode", name, spec=spec))["spec"]["drivers"][0]
    return driver


def _some_zones(case: Case) -> list[str]:
    """Now and then one that has no nodes."""
    zones = case.values(ZONE) + ([f"{case.name}-empty"] if case.chance(0.25) else [])
    return case.dice.sample(zones, min(len(zones), case.dice.choice([1, 1, 2])))


def bound_volumes(case: Case) -> None:
    for group in case.some_groups():
        for _ in range(case.dice.choice([1, 1, 2])):
            if case.chance(0.6):
                volume = _bound_claim(case, key=ZONE, values=_some_zones(case))
            elif case.chance(0.5):
                volume = _bound_claim(case, key=HOST, values=[case.dice.choice(case.values(HOST))])
            else:
                volume = _bound_claim(case)
                volume["metadata"]["labels"] = {ZONE: "__".join(_some_zones(case))}
            _mount(group.spec, volume)


def late_volumes(case: Case) -> None:
    """Claims that are provisioned in the zone of their first pod."""
    allowed = [{"matchLabelExpressions": [{"key": ZONE, "values": _some_zones(case)}]}]
    name = _storage_class(case, allowedTopologies=allowed if case.chance(0.8) else [])
    for node in case.nodes:
        _register_driver(case, node)["topologyKeys"] = [ZONE]
    if case.chance(0.5):
        for group in case.some_groups():
            _mount_own(group.spec, name)
    else:
        claim = case.add("v1", "PersistentVolumeClaim", name, case.name, spec=_claim_spec("ReadWriteMany", name))
        for group in case.some_groups():
            _mount(group.spec, claim)


def local_volumes(case: Case) -> None:
    """A class that provisions nothing, and has volumes on some nodes."""
    name = _storage_class(case, "kubernetes.io/no-provisioner")
    for index in range(case.dice.randint(1, 4)):
        hosts = [case.dice.choice(case.values(HOST))]
        spec = _volume_spec(case.name, f"{name}-{index}", "ReadWriteOnce", HOST, hosts)
        del spec["csi"]
        spec.update(storageClassName=name, local={"path": f"/disks/{index}"})
        case.add("v1", "PersistentVolume", f"{name}-{index}", spec=spec)
    for group in case.some_groups():
        _mount_own(group.spec, name)


def attach_limits(case: Case) -> None:
    shared = _bound_claim(case)
    for node in case.nodes:
        limit = case.dice.randint(1, 3)
        _register_driver(case, node)["allocatable"] = {"count": limit}
        if case.chance(0.6):
            other = case.add_other(node)
            for index in range(case.dice.randint(1, limit)):
                _mount(other["spec"], shared if index == 0 and case.chance(0.3) else _bound_claim(case))
    for group in case.some_groups():
        if case.chance(0.6):
            _mount(group.spec, shared)
        if case.chance(0.5):
            _mount(group.spec, _bound_claim(case))
        if case.chance(0.5):
            _mount_own(group.spec, _storage_class(case))


def once_per_pod(case: Case) -> None:
    volume = _bound_claim(case, "ReadWriteOncePod")
    _mount(case.groups[0].spec, volume)
    if case.chance(0.8):
        case.groups[0].count = 1
    if case.chance(0.35):
        _mount(case.add_other()["spec"], volume)
    elif len(case.groups) > 1 and case.chance(0.3):
        _mount(case.groups[1].spec, volume)


def provisioned(claim: Object, zone: str) -> Object:
    """The volume that a provisioner makes for a claim whose first pod has been given a node in this zone."""
    meta, name = claim["metadata"], f"pvc-{claim['metadata']['uid']}"
    spec = _volume_spec(meta["namespace"], name, claim["spec"]["accessModes"][0], ZONE, [zone])
    spec["storageClassName"] = claim["spec"]["storageClassName"]
    spec["claimRef"] = {key: meta[key] for key in ("namespace", "name", "uid")}
    return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}
