"""A progress bar on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(title: str, visible: bool) -> Iterator[Callable[[float | None, str], None]]:
    """Yield a function that takes the fraction of the work done, if known, and a status text."""
    if not visible:
        yield lambda done, detail: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    detail_column = TextColumn("{task.fields[detail]}", markup=False)
    columns = (TextColumn(title), BarColumn(16), TimeElapsedColumn(), detail_column)
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(title, total=None, detail="")
        yield lambda done, detail: bar.update(
            task, total=None if done is None else 1.0, completed=done, detail=detail
        )
