"""The records that say which features of history a model has. A model saves these, and all else follows from them."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from dist_cs.read import database

Path = tuple[str, ...]
"""The links that lead from a row to a key: one of its own, or one of its own and then one of that parent's."""

ROWS, OWN = database.ROWS, database.OWN
NEVER = 1e30
"""The time since something that has not happened."""


@dataclass(frozen=True)
class Feature:
    """One number about the events of a table that came before a row, and that share some keys with it.

    This one is a card's rows of about the last day, and the next is how often a payer has been a payee:

    >>> recent = Feature("rows", keys=(("card",),), held=(("card",),), scale=86_400)
    >>> paid = Feature("rows", keys=(("payer",),), held=(("payee",),))
    """

    aggregate: str
    """Its entry in `aggregates.AGGREGATES`."""
    keys: tuple[Path, ...]
    """The row's key, or its pair of keys."""
    held: tuple[Path, ...]
    """Where an event must hold each of those keys. Of a parent's column, this is the parent's `OWN` key."""
    table: str = ROWS
    column: str = ""
    """The table's column that is summarised. In the aggregates about counterparts, it is their link."""
    category: str | None = None
    """If given, the column counts as 1 where it holds this category, and as 0 elsewhere."""
    scale: float | None = None
    """The time in which an event fades to 1/e of its weight. With None, it never fades."""
    typical: float | None = None
    """If given, values are taken on a log scale, on which those well below this size are all alike."""
    via: str = ""
    """If given, the column is that of the parent which each event has by this link."""
    title: str = field(default="", compare=False)
    """What its way through related tables is called, such as "owner's comments"."""

    @classmethod
    def of_link(cls, aggregate: str, link: str, role: str | None = None) -> Self:
        """Declare a feature of the rows that held a row's value of `link`, in that column or else in `role`."""
        return cls(aggregate, ((link,),), ((role or link,),))


@dataclass(frozen=True)
class History:
    """What a fit settled about history, from the rows before its test period."""

    features: dict[str, Feature]
    """Under the names by which the model's encoder knows them. Those are not for showing, and are never parsed."""
    links: dict[str, dict[str, str]]
    """For each table, the kind of each of its links. A parent table is named as the kind that holds its keys."""
    scales: list[float] = field(default_factory=list)
    """Those from which the fit chose, longest first."""
    labels: bool = False
    """Whether the labels known by a row's time may be read."""
    order_of_ties: Literal["id", "row"] = "id"
    """Which of a link's rows of one time are its last, to a network: by their ids, or by their places."""
    faded: float = 700.0
    """The time scales after which an event counts for nothing. By default, that is when no number could hold it."""
    only_quoted: list[str] = field(default_factory=list)
    """The features that were not chosen as inputs, but that reasons quote."""

    def among(self, names: Collection[str]) -> Self:
        """Return the history that has only those of its features which are named."""
        features = {name: one for name, one in self.features.items() if name in names}
        return replace(self, features=features, only_quoted=[name for name in self.only_quoted if name in names])

    @property
    def columns(self) -> list[str]:
        """The columns of the scored rows that the features are made from."""
        own = (one.column for one in self.features.values() if one.table == ROWS and one.column and not one.via)
        return [name for name in dict.fromkeys(own) if name not in self.links[ROWS]]
