"""The Debian image with Node that the base image starts from."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from hive_sandbox.engine.images.workshop import Workshop
from hive_sandbox.errors import HiveError
from hive_sandbox.host.files import private_folder
from hive_sandbox.plan import names

NODE_IMAGE = "docker.io/library/node:lts-trixie-slim"
DEBIAN_RELEASE = "trixie"


@contextmanager
def starting_image(workshop: Workshop, *, bootstrap: bool) -> Iterator[str]:
    podman, named = workshop.podman, workshop.settings.base_image
    image = named or NODE_IMAGE
    if not bootstrap:
        try:
            if not image.startswith("localhost/"):
                workshop.step(f"pulling {image}", podman.argv("pull", workshop.tls_flag, image))
        except HiveError as error:
            bootstrap = not podman.attempt("image", "exists", image).ok
            if bootstrap and named:
                raise
            workshop.notify(error.message)
    if not bootstrap:
        yield image
        return
    try:
        yield _from_debian_packages(workshop)
    finally:
        podman.attempt("rmi", names.image("bootstrap"))


def _from_debian_packages(workshop: Workshop) -> str:
    if not shutil.which("mmdebstrap", path=workshop.podman.env.get("PATH")):
        hint = "Install it (`sudo apt install mmdebstrap`), or name an image that you can pull in HIVE_BASE_IMAGE."
        raise HiveError("making the starting image from Debian packages needs mmdebstrap", hint)
    archive = private_folder(workshop.folders.cache) / "bootstrap.tar"
    options = (
        "--mode=unshare", "--variant=minbase", "--include=ca-certificates,nodejs,npm",
        "--dpkgopt=path-exclude=/usr/share/man/*", "--dpkgopt=path-exclude=/usr/share/locale/*",
        "--dpkgopt=force-unsafe-io",
        # These two are copies of the host's own.
        '--customize-hook=rm -f "$1/etc/resolv.conf" "$1/etc/hostname"',
    )  # fmt: skip
    try:
        workshop.step(
            "making the starting image from Debian packages", ["mmdebstrap", *options, DEBIAN_RELEASE, archive]
        )
        with archive.open("rb") as file:
            path = "ENV=PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
            argv = workshop.podman.argv("import", f"--change={path}", "-", names.image("bootstrap"))
            workshop.step("importing the starting image", argv, stdin=file)
    finally:
        archive.unlink(missing_ok=True)
    return names.image("bootstrap")
