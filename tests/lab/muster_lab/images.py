"""Container images built from local files, since the real node can pull none."""

from __future__ import annotations

import hashlib
import json
import platform
import shutil
import sysconfig
import tarfile
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from muster_lab import cache, spark
from muster_lab.bootstrap import LAB
from muster_lab.console import say
from muster_lab.processes import module, run

PAUSE = "lab.local/pause:1"
SPARK_VERSIONS = ("3.5.7", "4.0.1")
PYTHON_PACKAGES = {"pytorch": ("pytorch ==2.13.0 cpu_generic*",), "ray": ("ray-default=2.54.0",)}


@dataclass(frozen=True)
class Recipe:
    """One root file system, and the configuration of each image that shares it."""

    fill: Callable[[Path], None]
    configs: Mapping[str, Mapping[str, object]]


def _busybox(root: Path) -> None:
    for folder in (root, root / "bin", root / "etc", root / "tmp", root / "usr"):
        folder.mkdir()
        folder.chmod(0o755)  # whatever the umask is
    (root / "tmp").chmod(0o1777)
    (root / "usr/bin").symlink_to("../bin")
    (root / "etc/passwd").write_text("root:x:0:0::/tmp:/bin/sh\n")
    shutil.copy("/bin/busybox", root / "bin/busybox")
    for applet in set(run(["/bin/busybox", "--list"]).split()) - {"busybox"}:
        (root / "bin" / applet).symlink_to("busybox")


_SHELL = {"Env": ["PATH=/bin"], "Cmd": ["sh"]}
_IDLE = {"Entrypoint": ["/bin/sh", "-c", "trap exit TERM; sleep inf & wait"]}
RECIPES = {"busybox": Recipe(_busybox, {PAUSE: _IDLE, "busybox:latest": _SHELL, "ubuntu:latest": _SHELL})}


_SPARK_SOURCES = LAB / "spark"
_SPARK_USER = 185
_SPARK = {
    "Env": [
        "PATH=/opt/env/bin:/bin",
        "SPARK_HOME=/opt/spark",
        "JAVA_HOME=/opt/env/lib/jvm",
        # These JVMs live for seconds on few cores, so the optimising compiler and its threads only cost time.
        "JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    ],
    "Entrypoint": ["/opt/entrypoint.sh"],
    "WorkingDir": "/opt/spark/work-dir",
    "User": str(_SPARK_USER),
}


def _glibc(root: Path) -> None:
    """conda's programs bring every library but this one."""
    host = Path("/lib", sysconfig.get_config_var("MULTIARCH"))
    (root / "lib").mkdir()
    (root / "lib64").symlink_to("lib")
    for name in ("c", "m", "dl", "pthread", "rt", "util", "resolv", "nss_dns", "nss_files"):
        for library in host.glob(f"lib{name}.so.[0-9]"):
            shutil.copy(library, root / "lib")
    for loader in host.glob("ld-linux*"):
        shutil.copy(loader, root / "lib")


def _examples_jar(spark_home: Path) -> None:
    java, jar = spark.java_home() / "bin", spark_home / "examples/jars/spark-examples.jar"
    jar.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as classes:
        source = _SPARK_SOURCES / "SparkPi.java"
        run([java / "javac", "-proc:none", "-cp", spark_home / "jars/*", "-d", classes, source])
        run([java / "jar", "cfe", jar, "org.apache.spark.examples.SparkPi", "-C", classes, "."])


def _spark(version: str, root: Path) -> None:
    _busybox(root)
    _glibc(root)
    with (root / "etc/passwd").open("a") as users:
        # As in the official image, the user has no home to write in.
        users.write(f"spark:x:{_SPARK_USER}:{_SPARK_USER}::/nonexistent:/bin/sh\n")
    unused = shutil.ignore_patterns("include", "jmods", "man", "src.zip", "*.a")
    shutil.copytree(spark.runtime(), root / "opt/env", symlinks=True, ignore=unused)
    shutil.copytree(spark.home(version), root / "opt/spark")
    _examples_jar(root / "opt/spark")
    shutil.copy(_SPARK_SOURCES / "entrypoint.sh", root / "opt")
    run(["chmod", "-R", "a+rX", root])  # whatever the umask is
    (root / "opt/spark/work-dir").mkdir()
    (root / "opt/spark/work-dir").chmod(0o777)


def spark_archives() -> list[Path]:
    """The Spark images. Unlike the small ones, they are built once and kept."""
    sources = [Path(__file__), *sorted(_SPARK_SOURCES.iterdir())]
    inputs = "\n".join([spark.runtime().name, *(source.read_text() for source in sources)])

    def archive(version: str) -> Path:
        def fill(folder: Path) -> None:
            tag = f"lab.local/spark:{version}"
            say(f"Building {tag} in {folder}...")
            # The samples and the manual use the official image's name.
            tags = {tag: _SPARK, f"spark:{version}": _SPARK}
            build(Recipe(partial(_spark, version), tags), folder / "image.tar")

        return cache.entry(f"spark-image-{version}", inputs, fill) / "image.tar"

    return [archive(version) for version in SPARK_VERSIONS]


def python_archive(name: str) -> Path:
    """The image `lab.local/<name>:1`, which has Python and one of PYTHON_PACKAGES. It is built once and kept."""
    packages = ("python=3.11", "bash", *PYTHON_PACKAGES[name])

    def fill_root(prefix: Path, root: Path) -> None:
        _busybox(root)
        _glibc(root)
        run(module("conda", prefix, cache.home() / "downloads", *packages))
        # Its scripts name their interpreter by this path.
        inside = root / prefix.relative_to("/")
        inside.parent.mkdir(parents=True)
        prefix.rename(inside)
        # The training operator waits for a name with nslookup. That of busybox, which its shell prefers to any other,
        # fails unless the name is in every search domain.
        for shell in ("sh", "bash"):
            (root / "bin" / shell).unlink(missing_ok=True)
            (root / "bin" / shell).symlink_to(prefix / "bin/bash")
        shutil.copy("/usr/bin/getent", root / "bin")
        (root / "bin/nslookup").unlink()
        (root / "bin/nslookup").write_text('#!/bin/sh\nexec getent ahosts "$1"\n')
        (root / "bin/nslookup").chmod(0o755)
        (root / "etc/profile").write_text(f"PATH={prefix}/bin:/bin\n")

    def fill(folder: Path) -> None:
        tag, prefix = f"lab.local/{name}:1", folder / "env"
        say(f"Building {tag} in {folder}...")
        build(Recipe(partial(fill_root, prefix), {tag: {"Env": [f"PATH={prefix}/bin:/bin"]}}), folder / "image.tar")

    return cache.entry(f"{name}-image", platform.machine() + Path(__file__).read_text(), fill) / "image.tar"


def _sha256(file: Path) -> str:
    digest = hashlib.sha256()
    with file.open("rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def build(recipe: Recipe, archive: Path) -> None:
    """Write a one-layer docker-archive that holds one image per tag."""
    architecture = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
    with tempfile.TemporaryDirectory(dir=archive.parent) as name:
        folder = Path(name)
        root, layer = folder / "root", folder / "layer.tar"
        recipe.fill(root)
        with tarfile.open(layer, "w") as tar:
            tar.add(root, ".")
        rootfs = {"type": "layers", "diff_ids": [f"sha256:{_sha256(layer)}"]}
        manifest = []
        for index, (tag, config) in enumerate(recipe.configs.items()):
            document = {"architecture": architecture, "os": "linux", "config": config, "rootfs": rootfs}
            (folder / f"{index}.json").write_text(json.dumps(document))
            manifest.append({"Config": f"{index}.json", "RepoTags": [tag], "Layers": [layer.name]})
        (folder / "manifest.json").write_text(json.dumps(manifest))
        with tarfile.open(archive, "w") as tar:
            for file in (layer, *folder.glob("*.json")):
                tar.add(file, file.name)
