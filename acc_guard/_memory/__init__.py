"""One agent's memory: episodes, facts, the palace and the pyramid, decay, and the search over them all."""
