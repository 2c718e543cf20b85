"""Limits on study files, formulas and filters. Each lies well above real use."""

DOCUMENT_BYTES = 2**22
DOCUMENT_VALUES = 200_000  # counted after aliases are expanded
DOCUMENT_NESTING = 32
COLUMNS = 5000
LEVELS = 1000
NAME_LENGTH = 200
TEXT_LENGTH = 20_000  # of a formula or a filter
NESTING = 50
COEFFICIENTS = 500  # their information matrix fits one round
INTERACTION_ORDER = 10
EXPANSION_STEPS = 200_000
STRATA = 10_000
STRATA_CALLS = 10
KNOTS = 30
STATUS_PARTS = 12  # event columns and tests on other columns, in one status
STATUS_CASES = 2**16  # combinations of their values
