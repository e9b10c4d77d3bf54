"""The look of the commands' tables."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table

_UNWRAPPED = 1000  # columns: a pipe has no width, and a row should stay on one line for grep


def print_table(
    columns: Iterable[Column | str], rows: Iterable[Sequence[object]], header: bool = True
) -> None:
    table = Table(
        *(Column(each, overflow="fold") if isinstance(each, str) else each for each in columns),
        box=box.SIMPLE_HEAD,
        show_header=header,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
    )
    for row in rows:
        table.add_row(*map(str, row))
    Console(markup=False, emoji=False, width=None if Console().is_terminal else _UNWRAPPED).print(table)


def figures(*headings: object) -> list[Column]:
    return [Column(str(heading), justify="right", overflow="fold") for heading in headings]
