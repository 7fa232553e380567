"""Run AI coding agents in hardened, rootless Podman containers. The Python API is `hive_sandbox.api`."""

__version__ = "0.1.0"
