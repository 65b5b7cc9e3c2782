"""What scripts/release.py makes, one format in each module."""
