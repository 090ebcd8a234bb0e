"""What an experiment finds: rows of figures, and how to plot them."""

from dataclasses import dataclass, field

Row = dict[str, str | int | float]  # by column; a column that does not apply to a row is left out of it


@dataclass(frozen=True, slots=True)
class Chart:
    """Lines if the `x` column holds numbers, otherwise bars."""

    x: str
    ys: tuple[str, ...]
    measure: str  # what the `ys` are
    log: bool = False
    only: tuple[str, str] | None = None  # a column and a value: the rows to draw


@dataclass(frozen=True, slots=True)
class Table:
    title: str
    rows: list[Row]
    charts: list[Chart]
    notes: list[str] = field(default_factory=list)

    @property
    def columns(self) -> list[str]:
        """Ours in the order of their first use, then the papers'."""
        columns = dict.fromkeys(column for row in self.rows for column in row)
        return sorted(columns, key=lambda column: column if column.startswith("paper ") else "")
