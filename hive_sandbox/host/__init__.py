"""Looks at the host and runs its programs."""
