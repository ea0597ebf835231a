"""The five steps and their timing. The ledger's scripts get these values from here."""

# In their order, each with its queue. Transfers have their own, so that a big file never holds up a launch.
QUEUE_OF = {"create": "control", "upload": "upload", "launch": "control", "poll": "control", "download": "download"}
STEPS = tuple(QUEUE_OF)
# A worker's pools of processes, each with its queues in the order in which it serves them.
POOLS = {"control": ("control",), "transfers": ("download", "upload")}
POOL_OF = {step: pool for pool, queues in POOLS.items() for step in STEPS if QUEUE_OF[step] in queues}

# So many different documents may fail at the service before docferry suspects the service.
FAILURES_IN_A_ROW = 5

# In milliseconds.
LEASE = 5000
RESEND_AFTER = 3000
# How often the use of the slots is sampled.
HISTORY_STEP = 15000
STEP_BUCKETS = (10, 50, 250, 1000, 5000, 30000, 300000)
