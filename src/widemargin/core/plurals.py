"""Write a count with its noun in the right number."""


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Return a count and its noun, whose plural ends in "s" unless it is given.

    >>> counted(1, "row"), counted(1200, "row"), counted(0, "class", "classes")
    ('1 row', '1,200 rows', '0 classes')
    """
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
