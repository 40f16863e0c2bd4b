"""Works out what OpenClaw would do with a cron job, without OpenClaw. Start at ``review.py``, which lists the rules."""
