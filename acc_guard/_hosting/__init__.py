"""What every host's adapter shares, so that each is only a translation."""
