"""Learning from what has been said: readers of transcripts, and users' corrections."""
