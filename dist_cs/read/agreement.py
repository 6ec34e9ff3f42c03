"""Refuse the files of one table, or the parts of one file, if they were read apart and do not agree."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from dist_cs.errors import InputError
from dist_cs.messages import listed
from dist_cs.read.options import NO_ZONE
from dist_cs.read.zoning import NAME_THE_ZONE


def check_same_columns(files: Sequence[tuple[str, Collection[str]]]) -> None:
    """Each file comes with the names of its columns."""
    for file, names in files:
        if differing := set(names) ^ set(files[0][1]):
            raise InputError(
                f"{file} and {files[0][0]} differ in the column {listed(sorted(differing))}. Make them agree, and keep "
                "other files out of the folder."
            )


def holds(what: str, column: str, files: Iterable[tuple[str, bool | None]]) -> bool | None:
    """Say whether a column holds "words" or "dates", as `what` asks, and not numbers. None means that it is empty.

    Each file comes with its own answer.
    """
    answers = {answer: file for file, answer in files if answer is not None}
    if len(answers) > 1:
        raise InputError(
            f'Column "{column}" holds {what} in {answers[True]} and numbers in {answers[False]}. Write them alike.'
        )
    return next(iter(answers), None)


def check_alike(files: Sequence[tuple[str, Mapping[str, Sequence[str]]]]) -> None:
    """Refuse files of one table that were read apart, if they write a column's dates in ways that cannot be mixed.

    Each file comes with the `Style` of each column of dates.
    """
    orders: dict[str, dict[str, str]] = {}
    bases: dict[str, dict[bool, str]] = {}
    for file, styles in files:
        for name, (order, basis) in styles.items():
            by_order, by_zone = orders.setdefault(name, {}), bases.setdefault(name, {})
            by_order.setdefault(order[:1], file)
            by_zone.setdefault(basis != NO_ZONE, file)
            if len(by_zone) > 1:
                raise InputError(
                    f'The times in column "{name}" have a time zone in {by_zone[True]}, and none in {by_zone[False]}. '
                    f"{NAME_THE_ZONE}"
                )
            if {"d", "m"} <= by_order.keys():
                raise InputError(
                    f'The dates in column "{name}" have the day first in {by_order["d"]}, and the month first in '
                    f"{by_order['m']}. Write them alike."
                )
