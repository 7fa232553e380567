"""The one launch path: prepare, launch, report."""
