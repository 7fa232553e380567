"""Keeps the project safe: hidden secrets, git guards, snapshots, reports and undo."""
