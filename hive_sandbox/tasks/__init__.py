"""Background runs in private clones."""
