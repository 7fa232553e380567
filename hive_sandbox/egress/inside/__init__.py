"""Files that run inside a sandbox."""
