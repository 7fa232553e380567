"""Podman: images, networks, containers and their streams."""
