"""Text tables. Arrow parses them as far as they are regular, and the csv module the rest."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from marginfit.io.data_files.header import SAMPLE_RECORDS, find_header, sample_records
from marginfit.io.data_files.separator import SEPARATORS, find_separator
from marginfit.io.data_files.shapes import Record, text_table, warn_of_ending
from marginfit.io.data_files.source import Source
from marginfit.tables.cells.numbers import EITHER_MARK
from marginfit.tables.cells.rows import RawRows
from marginfit.tables.cells.syntax import decimal_mark, matches
from marginfit.tables.messages import quote, warn

_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN = 2**22, 2**10
_CELLS_PER_BLOCK = 2**18
_END = "\uffff"  # no character; put after the last line, where only an open quote takes it in
# R quotes the header, and the name that starts a row, but no number.
_FROM_R = re.compile(r'"(?s:.*)\n"[^"\n]+"([\s,;]"[^"\n]*")*[\s,;][^"\s].*\n?')


class DelimitedFile:
    def __init__(self, source: Source, expected: Collection[str]) -> None:
        """Find the layout, given names that the header is ``expected`` to hold."""
        options, skip = source.options, source.options.skip or 0
        with source.text() as file:
            text = "".join(islice(file, skip, skip + SAMPLE_RECORDS))
        delimiter = options.delimiter or find_separator(source.name, text, expected)
        self._source, self._delimiter = source, delimiter
        self._is_padded = delimiter == " " or f'{delimiter} "' in text  # which Arrow cannot read
        sample = sample_records(source, (record for _, record in self._records()))
        self.header = find_header(source, sample, expected, bool(_FROM_R.fullmatch(text)))
        for line, record in islice(self._records(), self.header.first_row):
            self._refuse_stray_quote(line, record)
        cells = list(chain(*sample[self.header.first_row :]))
        # Semicolons are the separator of the countries where a point marks thousands.
        either = EITHER_MARK if delimiter == ";" else None
        self.decimal = options.decimal or decimal_mark(cells) or either
        self.kind = f"separated by {SEPARATORS.get(delimiter, repr(delimiter))}"

    def batches(self) -> Iterator[RawRows]:
        known = {"has_header": bool(self.header.written), "decimal": self.decimal}
        return self._source.rows(self._blocks(), self._locate, **known)

    def _locate(self, position: int) -> str:
        line, _ = next(islice(self._body(), position, None))
        return f"line {line}"

    def _blocks(self) -> Iterator[pa.Table]:
        done, names, last = 0, self.header.names, ""
        with suppress(pa.ArrowInvalid, UnicodeError):
            for block in () if self._is_padded else self._arrow_blocks():
                if not self._is_regular(block):
                    break
                done, last = done + len(block), block.column(len(names) - 1)[-1].as_py() or ""
                yield block
            else:
                if done and "\n" not in last:  # Arrow lets an open quote swallow the rest
                    return
        rows = self._whole_rows(islice(self._body(), done, None))
        while block := text_table(islice(rows, 1 + _CELLS_PER_BLOCK // len(names)), names):
            yield block

    def _arrow_blocks(self) -> Iterator[pa.Table]:
        names = self.header.names
        first_line, _ = next(self._body(), (0, None))
        if not first_line:
            return
        read = pyarrow.csv.ReadOptions(
            column_names=names,
            skip_rows=first_line - 1,
            encoding=self._source.encoding,
            block_size=max(_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN * len(names)),
            use_threads=False,
        )
        parse = pyarrow.csv.ParseOptions(
            delimiter=self._delimiter,
            quote_char=self._source.options.quotes is not False and '"',
            newlines_in_values=True,
            invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
        )
        convert = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, "string"), null_values=[""], strings_can_be_null=True
        )
        with pa.OSFile(str(self._source.path)) as file:
            yield from map(pa.table, filter(len, pyarrow.csv.open_csv(file, read, parse, convert)))

    def _is_regular(self, block: pa.Table) -> bool:
        """Whether a block ends in a row of data, and no quote in it joins rows."""
        shapes, broken = self.header.shapes, np.zeros(len(block), bool)
        for column in block.columns if self._source.options.quotes is None else ():
            text = (np.frombuffer(part.buffers()[2] or b"", np.uint8) for part in column.chunks)
            if any(part.min(initial=255) <= ord("\r") for part in text):  # faster than a search
                broken |= matches(column, "[\r\n]")
        cells = block.take([*np.flatnonzero(broken), len(block) - 1]).to_pydict().values()
        records = [[cell or "" for cell in row] for row in zip(*cells, strict=True)]
        joined = (shapes.joins_rows(record, self._delimiter) for record in records[:-1])
        return not (shapes.is_below_table(records[-1]) or any(joined))

    def _whole_rows(self, body: Iterator[tuple[int, Record]]) -> Iterator[Record]:
        """Rows of the table's width, without the footnotes and empty rows at the end."""
        shapes, width = self.header.shapes, len(self.header.names)
        held: list[tuple[int, Record]] = []
        uneven = Counter[int]()
        for line, record in body:
            if "\n" in "".join(record):
                self._refuse_stray_quote(line, record)
            if len(record) == width and not held and record[-1][:1].strip():
                yield record
                continue
            held.append((line, record))
            if len(record) in uneven or not shapes.is_below_table(record):
                for line, record in held:
                    if len(record) != width:
                        uneven[len(record)] += 1
                        example = line, record
                        if self._delimiter == " " or not shapes.differs_only_at_end(record):
                            raise self._ragged(line, record)
                    yield (record + [""] * width)[:width]
                held.clear()
        if uneven.total() == 1:  # an accident, and not the writer's habit
            raise self._ragged(*example)
        if short := sum(times for size, times in uneven.items() if size < width):
            warn(f"{short:,} rows of {self._source.name} end early; the rest is taken as empty.")
        warn_of_ending(self._source.name, [record for _, record in held])

    def _ragged(self, line: int, record: Record) -> ValueError:
        return ValueError(
            f"{self._source.name}, line {line}: {quote(self._delimiter.join(record))} has "
            f"{len(record):,} of the table's {len(self.header.names):,} fields.\nCorrect or delete "
            "it, or describe the file with --delimiter, --skip and --no-quotes."
        )

    def _refuse_stray_quote(self, line: int, record: Record) -> None:
        is_guessed = self._source.options.quotes is None
        if is_guessed and self.header.shapes.joins_rows(record, self._delimiter):
            raise ValueError(
                f"{self._source.name}, line {line}: a quotation mark joins lines that look like "
                "rows into one cell.\nPass --no-quotes if they are rows, else --quotes."
            )

    def _body(self) -> Iterator[tuple[int, Record]]:
        body, width = islice(self._records(), self.header.first_row, None), len(self.header.names)
        return ((line, row) for line, row in body if len(row) == width or "".join(row).strip())

    def _records(self) -> Iterator[tuple[int, Record]]:
        """Each record and the line that it starts on."""
        csv.field_size_limit(_BLOCK_BYTES)
        with self._source.text() as file:
            spaced = (line.replace("\t", " ").strip(" \n") + "\n" for line in file)
            reader = csv.reader(
                chain(spaced if self._delimiter == " " else file, [_END]),
                delimiter=self._delimiter,
                quotechar=None if self._source.options.quotes is False else '"',
                skipinitialspace=self._is_padded,
            )
            line = 1
            with suppress(csv.Error):
                for record in reader:
                    if record and record[-1][-1:] == _END:
                        if record == [_END]:
                            return
                        break
                    yield line, record
                    line = reader.line_num + 1
        raise ValueError(
            f"{self._source.name}, line {line}: a quotation mark is not closed.\n"
            'Double any " inside a quoted cell or, if no cell is quoted, pass --no-quotes.'
        )
