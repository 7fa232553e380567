"""Finding, building, pulling and retiring images."""
