"""The completion contract: "done" needs a readable artifact, the objective mapped to it, and no open blocker."""
