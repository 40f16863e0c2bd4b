"""Each rule takes a job and yields its problems; ``review`` holds their order."""
