"""Writing an .xlsx file for people to fill in. Unlike a CSV, opening it changes no text."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..core.errors import SelectiveError
from .escaping import csv_cell

_CELL_CHARS = 32_767
_UNWRITABLE = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_WIDE = ("text", "text_a", "text_b", "explanation")


def write_xlsx(
    path: Path,
    rows: Sequence[Mapping[str, Any]],
    choices: Mapping[str, Sequence[str]],
    hidden: Collection[str],
) -> None:
    """`choices` gives some columns a drop-down list."""
    import openpyxl
    from openpyxl.styles import Alignment
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    book, names = openpyxl.Workbook(), list(rows[0])
    sheet, lists = book.active, book.create_sheet("choices")
    sheet.title, sheet.freeze_panes, lists.sheet_state = "review", "A2", "hidden"
    wrapped = Alignment(wrap_text=True, vertical="top")
    sheet.append([*map(_value, names)])
    for row in rows:
        sheet.append([_value(row.get(name)) for name in names])
    for at, name in enumerate(names, start=1):
        letter = get_column_letter(at)
        column = sheet.column_dimensions[letter]
        column.width, column.hidden = 60 if name in _WIDE else 28, name in hidden
        for cell in sheet[letter]:
            cell.alignment = wrapped
            cell.data_type = "s" if isinstance(cell.value, str) else cell.data_type  # As for #N/A.
        if name in choices:
            for line, choice in enumerate(choices[name], start=1):
                lists[f"{letter}{line}"] = _value(choice)
            source = f"choices!${letter}$1:${letter}${len(choices[name])}"
            sheet.add_data_validation(
                DataValidation("list", formula1=source, sqref=f"{letter}2:{letter}{len(rows) + 1}")
            )
    book.save(path)


def _value(value: Any) -> Any:
    if not isinstance(value := csv_cell(value), str):
        return value
    if len(value) > _CELL_CHARS:
        raise SelectiveError(
            f"A text has {len(value):,} characters, and Excel's cells hold {_CELL_CHARS:,}. "
            "Write a .csv, or tasks for another tool."
        )
    return _UNWRITABLE.sub(lambda found: f"_x{ord(found[0]):04X}_", value) or None
