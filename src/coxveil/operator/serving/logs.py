"""One JSON object a line. An exception appears by type and place only, since its message could quote patient data."""

import json
import logging
import sys
import threading
import traceback
import warnings
from datetime import datetime, timezone
from pathlib import Path

from coxveil_core.storage import StorageError

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, timezone.utc).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **{key: value for key, value in vars(record).items() if key not in _STANDARD},
        }
        if record.exc_info and (error := record.exc_info[1]) is not None:
            line["error"] = type(error).__name__
            frames = traceback.extract_tb(error.__traceback__)
            line["at"] = [f"{'/'.join(Path(frame.filename).parts[-2:])}:{frame.lineno}" for frame in frames]
            if isinstance(error, StorageError):
                line["cause"] = str(error)  # a path and SQLite's reason, such as a full disk
        return json.dumps(line, default=str)


def log_as_json(level: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonFormatter())
    # Libraries stay at warnings, as their debugging output may dump whole messages.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for package in ("coxveil", "coxveil_core", "coxveil_site", "coxveil_keyholder", "coxveil_aggregator"):
        logging.getLogger(package).setLevel(level.upper())
    # Whether numpy warns of an overflow depends on the patients.
    warnings.simplefilter("ignore")
    log = logging.getLogger(__name__)
    sys.excepthook = lambda _, error, __: log.critical("The process failed.", exc_info=error)
    threading.excepthook = lambda failure: log.critical("A thread failed.", exc_info=failure.exc_value)
