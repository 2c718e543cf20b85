"""Failures that a user can act on. The command line prints their message and no traceback."""


class CoxveilError(Exception):
    """A failure whose message names the cause and the fix."""


class InputError(CoxveilError):
    """A study file, formula, option or other public input is wrong."""


class DataError(CoxveilError):
    """A site's file is wrong. The message may quote patient data, so it stays at the site."""


class AnalysisError(CoxveilError):
    """The sums do not support an answer, as in a cohort with no events."""


class NotEvaluableError(AnalysisError):
    """Some site's statistic is not finite, or does not fit, at these parameters. A driver may back off."""


class JobError(CoxveilError):
    """A job was refused, cancelled or not finished by its deadline."""


class RefusalError(CoxveilError):
    """A party declines a message. `reason` is one word from a fixed list, fit for a metric label."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason
