"""The host process that carries a sandbox's links, and in `allowlist` mode all of its traffic."""
