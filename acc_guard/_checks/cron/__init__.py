"""The cron guard: what OpenClaw does with a job, worked out without OpenClaw."""
