"""An Arrow or Feather file, or an Arrow stream, read like the Parquet file that it would give."""

from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.feather
import pyarrow.parquet

from sagafit.io.layout import Fault, ReadOptions
from sagafit.io.parquet import TICKS, Parquet


class Arrow(Parquet):
    def __init__(self, path: str, hints: ReadOptions, database: Any, copy: Path) -> None:
        converted = copy.with_name("converted")
        try:
            with pyarrow.OSFile(str(copy)) as file:
                schema, batches = _opened(file)
                with pyarrow.parquet.ParquetWriter(converted, schema, compression="none") as writer:
                    for batch in batches:
                        batch.validate(full=True)
                        writer.write_batch(batch, 2**16)
        except (pyarrow.ArrowException, OSError) as error:
            if getattr(error, "errno", None):  # the disk's fault, and not the file's
                raise
            raise Fault(f"it cannot be read as Arrow: {error}") from None
        super().__init__(path, hints, database, converted)
        self.ticks = {
            k: TICKS[f"timedelta64[{kind.unit}]"]
            for k, kind in enumerate(schema.types)
            if pyarrow.types.is_duration(kind)
        }


def _opened(file: Any) -> tuple[Any, Any]:
    """The schema, and the batches of rows."""
    magic, _ = file.read(4), file.seek(0)
    if magic == b"ARRO":
        reader = pyarrow.ipc.open_file(file)
        return reader.schema, map(reader.get_batch, range(reader.num_record_batches))
    if magic == b"FEA1":
        reader = pyarrow.feather.read_table(file).to_reader()
    else:
        reader = pyarrow.ipc.open_stream(file)
    return reader.schema, reader
