"""Limits that several parties must agree on. Each lies well above real use."""

SITES = 1000  # the additions that the BFV parameters allow for
SUB_KEYS = 10  # the parties that the BFV parameters allow for
MESSAGE_BYTES = 15 * 2**20  # RabbitMQ 4 refuses messages above 16 MiB
OPTIONS_BYTES = 2**18
PARAMETER_BYTES = 2**22
SLOTS = 2**18
PATIENT_SLOTS = 2**15  # the length of one patient's vector
ROUNDS = 1_000_000
JOB_SECONDS = 7 * 24 * 3600
OPEN_JOBS = 64
PENDING_ROUNDS = 32  # unfinished sums that a key holder keeps in memory
CLOCK_SKEW_SECONDS = 300
