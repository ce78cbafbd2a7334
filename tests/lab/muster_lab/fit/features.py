"""Makes the case of a seed, with one to three features."""

from __future__ import annotations

from collections.abc import Callable, Collection

from muster_lab.fit import devices, pod_rules, volumes
from muster_lab.fit.case import Case, plain

_ALL: list[Callable[[Case], None]] = [
    pod_rules.between_groups,  # first, because it may add a group
    pod_rules.taints,
    pod_rules.own_affinity,
    pod_rules.own_anti_affinity,
    pod_rules.affinity_to_others,
    pod_rules.anti_affinity_to_others,
    pod_rules.anti_affinity_of_others,
    pod_rules.spread,
    volumes.bound_volumes,
    volumes.late_volumes,
    volumes.local_volumes,
    volumes.attach_limits,
    volumes.once_per_pod,
    devices.selected_devices,
    devices.first_available,
    devices.shared_claim,
    devices.match_attribute,
    devices.all_devices,
    devices.rack_devices,
    devices.extended_resource,
]
FEATURES = {add.__name__: add for add in _ALL}
NEEDS_NEXT = devices.extended_resource.__name__
# Spread has many fields, and taints matter most beside it.
_MORE_OFTEN = {"spread": 3, "taints": 2}


def case(seed: int, allowed: Collection[str]) -> Case:
    made = plain(seed)
    names = [name for name in FEATURES if name in allowed]
    weights = [_MORE_OFTEN.get(name, 1) for name in names]
    chosen = made.dice.choices(names, weights, k=made.dice.choice([1, 1, 2, 2, 3]))
    made.features = [name for name in names if name in chosen]
    for name in made.features:
        FEATURES[name](made)
    return made
