"""Limits that several parties must agree on. Each lies well above real use."""

SITES = 1000  # the additions that the BFV parameters allow for
SUB_KEYS = 10  # the parties that the BFV parameters allow for
MESSAGE_BYTES = 15 * 2**20  # RabbitMQ 4 refuses messages above 16 MiB
OPTIONS_BYTES = 2**18
WHOLE_MESSAGE_BYTES = 2**27  # a message above MESSAGE_BYTES travels in pieces
PIECES_BYTES = 2**30  # the pieces that one party keeps in memory while it waits for the rest
PARAMETER_BYTES = 2**25
SLOTS = 2**19
PARTS = 4096  # queries that share a round
PRIVATE_PARTS = 256  # each is listed in the round's ledger entry
STATISTICS = 64  # the kinds of statistic that one job may name
REPLICATES = 2000
FOLDS = 20  # with many more, a fold would come down to single patients
PATIENT_SLOTS = 2**15  # the length of one patient's vector
ROUNDS = 1_000_000
JOB_SECONDS = 7 * 24 * 3600
OPEN_JOBS = 64
PENDING_ROUNDS = 32  # unfinished sums that a key holder keeps in memory
CLOCK_SKEW_SECONDS = 300
