"""Say how long a run bears with tasks and jobs that fail or fall silent."""

TRIES = 3  # of a task, and of starting a job
LONGEST_SILENCE = 120.0  # seconds, after which a worker or its job counts as lost
