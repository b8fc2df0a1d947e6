"""Writing an .xlsx file for people to fill in. Unlike a CSV, opening it changes no text."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..core.errors import SelectiveError, clipped
from ..io.escaping import csv_cell

_CELL_CHARS = 32_767
_EXACT_NUMBERS = 10**15
"""Excel keeps 15 digits, so a longer id has to be text."""
_ESCAPED = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
"""What XML cannot hold is written as `_x001B_`, and so is an underscore that could open that."""
_WIDE = ("text", "text_a", "text_b", "explanation")
_IF_NEW = {
    "showErrorMessage": True,
    "errorStyle": "warning",
    "errorTitle": "A new label?",
    "error": "This is not in the list. Keep it if it is a new label, and spell it alike each time.",
}
"""Excel asks before it takes an entry that is not in the drop-down list."""


def write_xlsx(
    path: Path,
    rows: Sequence[Mapping[str, Any]],
    sources: Sequence[str],
    choices: Mapping[str, Sequence[str]],
    hidden: Collection[str],
) -> None:
    """Write `rows` as a workbook, or refuse if a cell would be cut short.

    `sources` says where each row came from, for that message. `choices` has the columns that
    people fill in, each with the entries of its drop-down list, if any.
    """
    import openpyxl
    from openpyxl.styles import Alignment
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    book, names = openpyxl.Workbook(), list(rows[0])
    sheet, lists = book.active, book.create_sheet("choices")
    sheet.title, sheet.freeze_panes, lists.sheet_state = "review", "A2", "hidden"
    wrapped = Alignment(wrap_text=True, vertical="top")
    sheet.append([_value(name, "The name of a column") for name in names])
    for row, source in zip(rows, sources, strict=True):
        sheet.append([_value(row.get(n), f"{source}: its `{clipped(n, 40)}`") for n in names])
    for position, name in enumerate(names, start=1):
        letter = get_column_letter(position)
        column = sheet.column_dimensions[letter]
        column.width, column.hidden = 60 if name in _WIDE else 28, name in hidden
        for line, choice in enumerate(choices.get(name, ()), start=1):
            lists[f"{letter}{line}"] = _value(choice, "A label")
        for cell in (*sheet[letter], *lists[letter]):
            cell.alignment = wrapped
            cell.data_type = "s" if isinstance(cell.value, str) else cell.data_type  # As for #N/A.
            if name in choices:  # Or Excel makes a date of the answer 1-2, and 7 of 007.
                cell.number_format = "@"
        if choices.get(name):
            entries = f"choices!${letter}$1:${letter}${len(choices[name])}"
            cells = f"{letter}2:{letter}{len(rows) + 1}"
            sheet.add_data_validation(
                DataValidation("list", formula1=entries, sqref=cells, allow_blank=True, **_IF_NEW)
            )
    book.save(path)


def _value(value: Any, subject: str) -> Any:
    if isinstance(value, int) and abs(value) >= _EXACT_NUMBERS:
        return str(value)
    if not isinstance(value := csv_cell(value), str):
        return value
    text = _ESCAPED.sub(lambda found: f"_x{ord(found[0]):04X}_", value)
    # Excel counts UTF-16 units, and openpyxl cuts the escaped text short without a word.
    if (length := len(text.encode("utf-16-le")) // 2) > _CELL_CHARS:
        raise SelectiveError(
            f"{subject} takes {length:,} characters in Excel, whose cells hold {_CELL_CHARS:,}. "
            "Shorten it, or end the output in .json (Label Studio), .jsonl (Prodigy) or .csv "
            "(for an editor other than Excel)."
        )
    return text or None
