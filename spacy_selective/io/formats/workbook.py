"""Opening an .xlsx file so that its texts read as Excel shows them."""

from typing import IO, Any

from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.escape import unescape
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse


class _LiteralReader(ExcelReader):
    """A reader that leaves the escapes in strings alone.

    openpyxl's default drops each `x005F_`, after which a typed `_x0041_` looks like an escape.
    """

    def read_strings(self) -> None:
        """Fill `shared_strings` with the workbook's texts, their escapes untouched."""
        if (entry := self.package.find(SHARED_STRINGS)) is None:
            return
        with self.archive.open(entry.PartName[1:]) as stream:
            for _, node in iterparse(stream):
                if node.tag == f"{{{SHEET_MAIN_NS}}}si":
                    self.shared_strings.append(Text.from_tree(node).content)
                    node.clear()


def open_workbook(content: IO[bytes]) -> Any:
    """Return a read-only openpyxl workbook of values, whose strings still need `cell_text`."""
    reader = _LiteralReader(content, read_only=True, data_only=True)
    reader.read()
    return reader.wb


def cell_text(stored: str) -> str:
    """Return a cell's string with its escapes undone. An emoji may be stored as two of them."""
    units = str(unescape(stored)).encode("utf-16-le", "surrogatepass")
    return units.decode("utf-16-le", "surrogatepass")
