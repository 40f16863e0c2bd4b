"""What the guard would have found in runs that were made without it."""
