"""hive's local images.

Labels pass on to images built on top, so they cannot tell hive's images from the user's. A second tag does:
`built-…` or `pulled-…`. An image that has only such a tag left has been superseded.
"""

import re
from typing import Any, NamedTuple

from hive_sandbox.engine.podman import Podman
from hive_sandbox.errors import HiveError
from hive_sandbox.plan import names

VERSION_LABEL = "hive.version"
RECIPE_LABEL = "hive.recipe"
PARENT_LABEL = "hive.parent"
OWNER_LABEL = "hive.built-for"
NAME = r"localhost/hive-([a-z0-9-]+):(.+)"
STEP = "step-"
"""Starts the name that a parent image has during one build."""
OWN_TAG = r"(built|pulled|draft|toolchain)-[0-9a-f]{12,}"
LISTING_ATTEMPTS = 4
"""`podman images` fails when an image is removed while it lists, as happens between parallel builds."""


class Image(NamedTuple):
    id: str
    target: str
    """An agent's name, or `base`."""
    names: tuple[str, ...]
    labels: dict[str, str]
    size: int
    created: float

    @property
    def tags(self) -> list[str]:
        return [found[2] for name in self.names if (found := re.fullmatch(NAME, name)) and found[1] == self.target]

    @property
    def origin(self) -> str:
        """`built`, `pulled`, `toolchain`, `draft` or `custom`."""
        return next((found[1] for tag in self.tags if (found := re.fullmatch(OWN_TAG, tag))), "custom")

    @property
    def version(self) -> str:
        return "" if self.origin == "custom" else self.labels.get(VERSION_LABEL, "")


def list_images(podman: Podman) -> list[Image]:
    rows = {row["Id"]: row for row in _image_rows(podman, LISTING_ATTEMPTS)}
    return [
        Image(row["Id"], target, tuple(row["Names"]), row.get("Labels") or {}, row["Size"], row["Created"])
        for row in rows.values()
        for target in _targets(row.get("Names") or [])
    ]


def _image_rows(podman: Podman, attempts: int) -> list[dict[str, Any]]:
    try:
        return podman.query("images", "--filter=reference=localhost/hive-*") or []
    except HiveError:
        if attempts == 1:
            raise
        return _image_rows(podman, attempts - 1)


def _targets(image_names: list[str]) -> list[str]:
    return sorted({found[1] for name in image_names if (found := re.fullmatch(NAME, name))})


def current_images(podman: Podman) -> dict[str, Image]:
    """The image that each name stands for."""
    return {image.target: image for image in list_images(podman) if "latest" in image.tags}


def remove_superseded(podman: Podman, *, drafts: bool = False) -> list[Image]:
    """Remove the images that hive made and has since replaced. One in use, or tagged by the user, stays."""
    images = list_images(podman)
    current = {image.id for image in images if "latest" in image.tags}
    newest_layers = {
        (image.target, image.labels.get(OWNER_LABEL)): image.id
        for image in sorted(images, key=lambda image: image.created)
        if image.origin == "toolchain"
    }

    def is_superseded(image: Image) -> bool:
        if len(image.names) != len(image.tags) or not all(re.fullmatch(OWN_TAG, tag) for tag in image.tags):
            return False
        if image.origin == "toolchain":
            return image.labels.get(PARENT_LABEL) not in current or image.id not in newest_layers.values()
        return drafts or image.origin != "draft"

    for image in images if drafts else ():
        if image.target.startswith(STEP) and image.origin == "draft":
            podman.attempt("untag", image.id, *(names.image(image.target, tag) for tag in image.tags))
    doomed = sorted(filter(is_superseded, images), key=lambda image: -image.created)
    return [image for image in doomed if podman.attempt("rmi", "--no-prune", *image.names).ok]


def toolchain_is_current(podman: Podman, agent: str, layer: str) -> bool:
    """Whether `layer` exists and was built on the agent's present image."""
    template = f'--format={{{{.Id}}}} {{{{index .Labels "{PARENT_LABEL}"}}}}'
    done = podman.attempt("image", "inspect", template, names.image(agent), layer)
    return done.ok and done.text.split()[0] == done.text.split()[-1]
