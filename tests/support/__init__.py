"""What the tests share: a scripted model and a loopback service."""
