"""Runs a cluster for another program, which reads one line of JSON and closes stdin when it is done."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from muster_lab import control_plane, host, images, muster_image, network, programs, real_node, simulated_nodes
from muster_lab.console import Stopped
from muster_lab.workspace import workspace

# These write for each namespace or node what only a real kubelet reads.
_WITHOUT_KUBELET = ("--controllers=*,-root-ca-certificate-publisher-controller,-ttl-controller",)


def install(*, with_node: bool, with_spark: bool = False) -> None:
    if with_node:
        host.install()
        programs.node()
    if with_spark:
        images.spark_archives()
    programs.client()
    programs.control_plane()


def serve(
    *,
    with_node: bool,
    with_spark: bool,
    isolated: bool,
    next_features: bool,
    api_flags: Sequence[str],
    muster: Path | None,
    image: Path | None,
    stored: Path | None,
) -> None:
    if with_node:
        host.require_root()  # before a closed stdin can end the command without a word
    with contextlib.suppress(Stopped):
        threading.Thread(target=stop_when_stdin_closes, daemon=True).start()
        install(with_node=with_node, with_spark=with_spark)
        with workspace(host.claim() if with_node else None) as space:
            cluster = control_plane.start(
                space,
                network.isolated(space) if with_node or isolated else network.loopback(),
                next_features=next_features,
                more_api_flags=api_flags,
                more_manager_flags=() if with_node else _WITHOUT_KUBELET,
                more_env=control_plane.TEST_ENV,
                stored=stored,
            )
            simulated_nodes.start_kubelet(space.daemons, cluster.kubeconfig)
            if with_node:
                archives = images.spark_archives() if with_spark else []
                archives += [muster_image.archive(muster, space.state)] if muster else []
                real_node.start(cluster, [*archives, image] if image else archives)
            paths = {"kubeconfig": cluster.kubeconfig, "kubectl": cluster.kubectl, "state": space.state}
            print(json.dumps(paths, default=str), flush=True)
            while True:
                space.daemons.check()
                time.sleep(0.5)


def stop_when_stdin_closes() -> None:
    with contextlib.suppress(OSError):
        while os.read(0, 4096):
            pass
    # Aimed at the main thread, so that it interrupts whatever that is waiting for.
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
