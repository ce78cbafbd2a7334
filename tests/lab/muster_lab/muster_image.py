"""Builds the Dockerfile with buildah. No image is pulled: the two base images are stand-ins that are made here."""

from __future__ import annotations

import re
import shutil
import sysconfig
import tempfile
from functools import partial
from pathlib import Path

from muster_lab import host, images, programs
from muster_lab.bootstrap import PROJECT
from muster_lab.console import say
from muster_lab.processes import run

TAG = "lab.local/muster:test"
_RUST, _DISTROLESS = re.findall(r"^FROM (\S+)", (PROJECT / "Dockerfile").read_text(), re.MULTILINE)
_LIBRARIES = Path("usr/lib", sysconfig.get_config_var("MULTIARCH"))
_OFFLINE = '[source.crates-io]\nreplace-with = "vendor"\n[source.vendor]\ndirectory = "/vendor"\n'


def _distroless(debian: Path, root: Path) -> None:
    """Of the real image's libraries, those that a Rust program uses. It has no shell and no folder to write in."""
    (root / _LIBRARIES).mkdir(parents=True)
    for pattern in ("ld-linux*", "libc.so.6", "libm.so.6", "libgcc_s.so.1"):
        for library in (debian / _LIBRARIES).glob(pattern):
            shutil.copy(library, root / _LIBRARIES)
    for name in ("lib", "lib64"):
        (root / name).symlink_to(_LIBRARIES)
    run(["chmod", "-R", "a+rX", root])  # whatever the umask is


def _rust(debian: Path, root: Path) -> None:
    """Debian with this machine's Rust toolchain, and with the dependencies' source, since the build has no network."""
    run(["cp", "--archive", debian, root])
    toolchain = Path(run(["rustc", "--print=sysroot"]).strip())
    for folder in ("bin", "lib"):
        shutil.copytree(toolchain / folder, root / "opt/rust" / folder, symlinks=True)
    run(["cargo", "vendor", "--quiet", "--locked", "--manifest-path", PROJECT / "Cargo.toml", root / "vendor"])
    (root / "opt/cargo").mkdir()
    (root / "opt/cargo/config.toml").write_text(_OFFLINE)


class _Builder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # Its own storage, so that the stand-ins never take the real images' names on this machine.
        storage = [f"--root={folder / 'images'}", f"--runroot={folder / 'run'}", "--storage-driver=vfs"]
        self._buildah = [programs.tool("buildah"), *storage]

    def add(self, recipe: images.Recipe) -> None:
        images.build(recipe, self._folder / "base.tar")
        run([*self._buildah, "pull", "--quiet", f"docker-archive:{self._folder / 'base.tar'}"])

    def build(self, debian: Path, output: Path, *flags: str) -> None:
        self.add(images.Recipe(partial(_distroless, debian), {_DISTROLESS: {"User": "65532"}}))
        run([*self._buildah, "build", "--pull-never", "--isolation=chroot", f"--tag={TAG}", *flags, PROJECT])
        output.unlink(missing_ok=True)
        run([*self._buildah, "push", "--quiet", TAG, f"docker-archive:{output}:{TAG}"])


def archive(binary: Path, folder: Path) -> Path:
    """Runs only the Dockerfile's last stage, on a binary of this machine."""
    output = folder / "muster-image.tar"
    with tempfile.TemporaryDirectory(dir=folder) as name:
        built = Path(name, "built/out")
        built.mkdir(parents=True)
        shutil.copy(binary, built / "muster")
        run(["chmod", "-R", "a+rX", built])
        _Builder(Path(name)).build(Path("/"), output, "--quiet", f"--build-context=build={built.parent}")
    return output


def from_source(output: Path) -> None:
    """Runs the whole Dockerfile, on the Debian release that it names."""
    host.install({"debootstrap": "debootstrap"})
    release = _RUST.rpartition("-")[2]
    with tempfile.TemporaryDirectory(prefix="muster-image-") as name:
        debian, builder = Path(name, "debian"), _Builder(Path(name))
        say(f"Making a stand-in for {_RUST} from Debian's packages...")
        # In a mount namespace of its own, so that an interruption leaves no /proc mounted in the folder.
        run(["unshare", "--mount", "debootstrap", "--variant=minbase", "--include=gcc,libc6-dev", release, debian])
        env = ["PATH=/opt/rust/bin:/usr/bin:/bin", "CARGO_HOME=/opt/cargo"]
        builder.add(images.Recipe(partial(_rust, debian), {_RUST: {"Env": env}}))
        builder.build(debian, output.resolve())
    say(f"{output} has the image {TAG}.")
