"""A PostgreSQL result, copied as CSV into Arrow. Fetching it would make a Python object of every value."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv
from sqlalchemy import Connection

from coxveil_site.sources.cells import Cells

_BATCH_ROWS = 20_000
_TYPES = {
    **dict.fromkeys(("int2", "int4", "int8"), pa.int64()),
    **dict.fromkeys(("float4", "float8"), pa.float64()),
    "bool": pa.bool_(),
}


def copy_result(connection: Connection, statement: str) -> tuple[list[str], list[Cells]]:
    """A column's type is the one that the server declares for it, and is never inferred from its values."""
    driver: Any = connection.connection.driver_connection
    query = f"({statement}\n)"
    with driver.cursor() as cursor:
        # A binary result needs the extended protocol, which takes one statement only. So no COMMIT can follow.
        cursor.execute(f"SELECT * FROM {query} AS result LIMIT 0", binary=True)
        header = [column.name for column in cursor.description]
        kinds = [re.sub(r"\(.*\)", "", column.type_display) for column in cursor.description]
        schema = pa.schema((str(index), _TYPES.get(kind, pa.large_string())) for index, kind in enumerate(kinds))
        batches = []
        # Parsing in another thread keeps the server from waiting on a full socket.
        with ThreadPoolExecutor(1) as parser, cursor.copy(f"COPY {query} TO STDOUT (FORMAT csv)") as copy:
            rows = _rows(copy)
            while text := b"".join(islice(rows, _BATCH_ROWS)):
                batches.append(parser.submit(_parsed, text, schema))
    if not batches:
        return header, []
    return header, list(map(_cells, pa.concat_tables(batch.result() for batch in batches).columns, kinds))


def _rows(copy: Any) -> Iterator[memoryview]:
    """Rows that have arrived come straight from libpq, at a fraction of the cost of `copy.read()`, which waits."""
    from psycopg.pq import ExecStatus

    libpq = copy.connection.pgconn
    while True:
        size, row = libpq.get_copy_data(1)
        if size < 0:
            break
        if not size and not (row := copy.read()):
            return
        yield row
    for result in list(iter(libpq.get_result, None)):
        if result.status != ExecStatus.COMMAND_OK:
            raise copy.connection.DatabaseError(result.error_message.decode(errors="replace").removeprefix("ERROR:"))


def _parsed(text: bytes, schema: Any) -> Any:
    return csv.read_csv(
        # Arrow drops a byte-order mark at the start of its input, so a line to skip goes first.
        pa.BufferReader(b"\n" + text),
        csv.ReadOptions(column_names=schema.names, skip_rows=1, block_size=len(text) + 2, use_threads=False),
        csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        csv.ConvertOptions(column_types=schema, null_values=[""], true_values=["t"], false_values=["f"]),
    )


def _cells(column: Any, kind: str) -> Cells:
    if kind != "numeric":
        return Cells.from_arrow(column)
    # The text stays, because an id may have more digits than a float.
    numbers = pc.if_else(pc.equal(column, ""), "NaN", column).cast(pa.float64())
    return Cells(column, np.array(numbers.to_numpy(), dtype=np.float64))
