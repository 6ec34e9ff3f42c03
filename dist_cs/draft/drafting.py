"""From the tables and their references to the keys of a job file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from dist_cs.draft import labels, times
from dist_cs.draft.references import Reference, find_references, overlap, percent, possible_keys
from dist_cs.draft.sections import DraftSection, comment
from dist_cs.draft.survey import MOST_ROWS, Survey, SurveyedColumn, SurveyedTable
from dist_cs.draft.vocabulary import SURE_ID, is_id, names_table, words
from dist_cs.messages import counted, listed, shown
from dist_cs.read import limits
from dist_cs.read.formats.databases.connection import quoted
from dist_cs.read.names import fold

Columns = tuple[str, ...]

_CODES = 200  # different values, up to which numbered codes are categories
_ROWS = "rows"  # the kind of a link to the rows themselves
_HEADING = (
    "A draft by `dist-cs init`. Each comment says what a line rests on, so check those that are not declared. A row "
    "sees its parents' columns as they are now: drop any that were filled in afterwards, such as a status or a balance."
)


@dataclass
class Draft:
    survey: Survey
    spelt: Callable[[str], str]  # how the job file spells a source
    named_rows: str | None = None
    label: str | None = None
    to_do: list[str] = field(default_factory=list)  # what a fit needs of the user first

    def __post_init__(self) -> None:
        tables = self.survey.tables
        self.references = find_references(tables)
        self._labels, self._why_these_rows = labels.choose_labelled(
            tables, self.references, self.named_rows, self.label
        )
        if self.label is None:
            self._label_column = next(iter(labels.possible_labels(self._labels)), None)
        else:
            self._label_column = self._labels.columns.get(self._labels.raw.find(self.label) or "")
        self._listed = labels.labelled_by(self._labels, self._label_column, self.references)
        self.rows = self._labels if self._listed is None else self._listed.parent
        if self._listed is not None:
            tables = [table for table in tables if table is not self._labels]
            self._why_these_rows = f"{shown(self._labels.name)} lists labels for its rows"
        self._rows_are_timed = False
        self._too_far = set(self._by_distance(tables)[1 + limits.TABLES :])
        self._keys = {table: self._key(table) for table in tables}
        self._any_dates = any(times.is_date(one) for table in tables for one in table.columns.values())
        self.sections = [self._section(table) for table in sorted(tables, key=lambda one: one is not self.rows)]
        self.sections += self._by_other_keys()
        if len(self.related) > limits.TABLES:
            self.to_do.append(f"Delete some tables, as a fit takes {limits.TABLES}.")

    @property
    def related(self) -> list[DraftSection]:
        return [section for section in self.sections[1:] if not section.left_out]

    def text(self) -> str:
        blocks = [comment(_HEADING), *(section.written() for section in self.sections)]
        blocks += [comment(f"Left out: {sentence}") for sentence in self.survey.left_out]
        return "\n\n".join(map("\n".join, blocks)) + "\n"

    def _by_distance(self, tables: list[SurveyedTable]) -> list[SurveyedTable]:
        """Return the tables in order of the keys that lie between them and the rows."""
        reached = [self.rows]
        for table in reached:
            ends = ((one.table, one.parent) for one in self.references if table in (one.table, one.parent))
            reached += dict.fromkeys(end for pair in ends for end in pair if end not in reached and end in tables)
        return reached + [table for table in tables if table not in reached]

    def _key(self, table: SurveyedTable) -> tuple[Columns, str]:
        """Return the columns that name a table's rows, if any do, and the grounds. What others refer to comes first."""
        targets = Counter(one.parent_columns for one in self.references if one.parent is table)
        if self._listed is not None and table is self.rows:
            return self._listed.parent_columns, f"{shown(self._labels.name)} refers to it: {self._listed.grounds}"
        if table.primary in targets or (len(table.primary) == 1 and not targets):
            return table.primary, "the declared primary key"
        if targets:
            key = max(targets, key=targets.__getitem__)
            referring = [one for one in self.references if one.parent is table and one.parent_columns == key]
            children = listed(dict.fromkeys(one.table.name for one in referring), 3)
            if any(one.declared for one in referring):
                return key, f"a declared foreign key of {children} refers to it"
            return key, f"it differs in {self._every_row(table)}, and is referred to by {children}"
        linked = {one.columns for one in self.references if one.table is table}
        for column in possible_keys(table):
            named = is_id(column.name) or names_table(column.name, table.name)
            if named and (column.name,) not in linked:
                return (column.name,), f"it is named as an id, and differs in {self._every_row(table)}"
        return (), ""

    def _every_row(self, table: SurveyedTable) -> str:
        return f"all {len(table.raw):,} rows" if table.whole else f"the first {MOST_ROWS:,} rows"

    def _section(self, table: SurveyedTable) -> DraftSection:
        is_rows, (key, grounds) = table is self.rows, self._keys[table]
        section = DraftSection(None if is_rows else table.name)
        own = [one for one in self.references if one.table is table]
        self._source(section, table, [key, *(one.columns for one in own)])
        taken = set(self._label(section)) if is_rows else set()
        if key:
            section.set("id" if is_rows else "key", _joined_name(key), grounds)
            taken |= set(key) if len(key) == 1 else set()
        elif table.primary:
            section.note(f"Its declared key has several columns ({listed(table.primary)}), and nothing refers to it.")
        time = self._time(table)
        if is_rows:
            self._rows_time(section, time)
        elif time is not None:
            section.set("time", time.name, time.grounds)
        taken |= set() if time is None else {time.name}
        for reference in own:
            if taken.isdisjoint(reference.columns) or reference.columns == key or len(reference.columns) > 1:
                taken |= self._link(section, reference)
        in_keys = {*table.primary, *key, *(name for one in own for name in one.columns)}
        for column in table.columns.values():
            if column.name not in taken:
                self._other_column(section, column, time, in_key=column.name in in_keys)
            if format := column.name not in section.lists.get("drop", ()) and times.unix_format(column):
                section.add("date_format", f"{column.name}={format}", "by its name and the size of its numbers")
        self._review(section, table, time)
        return section

    def _source(self, section: DraftSection, table: SurveyedTable, keys: list[Columns]) -> None:
        """Name the source. A job's keys are single columns, so a query joins those that are declared with several."""
        source = {"source": self.spelt(table.source)}
        if long := [key for key in dict.fromkeys(keys) if len(key) > 1]:
            joined = ", ".join(f"{_joined_in_sql(key)} AS {quoted(_joined_name(key))}" for key in long)
            source["query"] = table.select.replace("*", f"*, {joined}", 1)
        elif table.table is not None:
            source["table"] = table.table
        if section.name is None:
            section.set("rows", source if len(source) > 1 else source["source"], self._why_these_rows)
            if self.survey.encoding is not None:
                section.set("encoding", self.survey.encoding)
            return
        for key, value in source.items():
            section.set(key, value, "it joins the columns of each declared key into one" if key == "query" else "")

    def _label(self, section: DraftSection) -> list[str]:
        """Write the keys that only the rows have, and return the columns that those take."""
        label = self._label_column
        if self._listed is not None:
            section.set("labels", self._label_source(self._listed), f"it holds only labels for {shown(self.rows.name)}")
        if self.label is not None and label is not None:
            section.set("label", label.name, "named by --label")
        else:
            others = [one.name for one in labels.possible_labels(self._labels)[1:]]
            advice = "name the column with the two classes" + (f". Others with two: {listed(others)}" if others else "")
            section.offer("label", "" if label is None else label.name, advice)
            self.to_do.append("Name the label." if label is None else f"Name the label, perhaps {shown(label.name)}.")
        if label is not None and (rarer := labels.needs_positive(label)):
            section.offer("positive", rarer, "the costly class. This is the rarer one")
            self.to_do += ['Name the costly class, as "positive".'] if self.label else []
        split = next((one for one in self._labels.columns.values() if labels.is_split(one)), None)
        if split is not None:
            if self._listed is not None:
                section.set("splits", self._label_source(self._listed))
            section.set("split", split.name, 'it holds "train" and "test"')
        return [one.name for one in (label, split) if one is not None and one.table is self.rows]

    def _label_source(self, listed: Reference) -> str | dict[str, str]:
        """A table of labels must give its ids the name that the rows give theirs."""
        table, (name,), (key,) = listed.table, listed.columns, listed.parent_columns
        source = self.spelt(table.source)
        if table.table is None:
            return source
        if fold(name) == fold(key):
            return {"source": source, "table": table.table}
        others = [quoted(one) for one in table.columns if fold(one) not in (fold(name), fold(key))]
        columns = ", ".join([f"{quoted(name)} AS {quoted(key)}", *others])
        return {"source": source, "query": table.select.replace("*", columns, 1)}

    def _rows_time(self, section: DraftSection, time: times.TimeColumn | None) -> None:
        """Timed rows see only what came before them. That suits payments, but not customers."""
        children = [one for one in self.references if one.parent is self.rows and one.table is not self.rows]
        timed = [(one, own) for one in children if one is not self._listed and (own := self._time(one.table))]
        if time is not None and any(times.lives_on(one, time, own) for one, own in timed):
            section.offer("time", time.name, "only if each row is to be scored at this time, on what came before it")
            names = listed(dict.fromkeys(one.table.name for one, _ in timed))
            self.to_do.append(
                f"The rows are taken for entities, to be judged on all their {names}. "
                'If they are events, which must not see what came after them, set "time".'
            )
        elif time is not None:
            self._rows_are_timed = True
            section.set("time", time.name, time.grounds)
            section.offer("label_delay", "7d", "how long a label takes to become known")
            self.to_do.append('Say when a label becomes known, with "label_delay" or "label_time".')
            if timed:
                self.to_do.append(
                    'If the rows are entities, to be judged on what came after them, delete their "time".'
                )
        beside = time.name if time is not None and self._listed is None else None
        if (confirmed := times.label_time(self._labels, beside)) is not None:
            section.offer("label_time", confirmed, "only if this is when the label became known")

    def _time(self, table: SurveyedTable) -> times.TimeColumn | None:
        is_rows, is_parent = table is self.rows, self._is_parent(table)
        return times.find_time(table, rows=is_rows, parent=is_parent or is_rows, any_dates=self._any_dates)

    def _is_parent(self, table: SurveyedTable) -> bool:
        return any(one.parent is table and one.table is not table for one in self.references)

    def _link(self, section: DraftSection, reference: Reference) -> set[str]:
        """Write a reference as a link, and return the columns that it takes."""
        name, kind = _joined_name(reference.columns), self._kind(reference)
        if kind is None or reference.parent in self._too_far:
            target = f"{listed(reference.parent_columns)} of {shown(reference.parent.name)}"
            fault = "a link to the rows must hold their id" if kind is None else "that table is left out"
            section.note(f"{shown(name)} refers to {target} ({reference.grounds}), but {fault}.")
            return set()
        if section.name is None and reference.table.columns[reference.columns[0]].distinct < 2 <= len(self.rows.raw):
            section.note(f"{shown(name)} refers to {shown(kind)} ({reference.grounds}), but tells no rows apart.")
            return set()
        if any(link.rpartition("=")[0] == name for link in section.lists.get("link", ())):
            section.note(f"{shown(name)} also refers to {shown(kind)} ({reference.grounds}).")
            return set()
        section.add("link", f"{name}={kind}", reference.grounds)
        return {name}

    def _kind(self, reference: Reference) -> str | None:
        """A table has one key. For another it is listed again, but the rows never are, as they hold the labels."""
        parent = reference.parent
        if reference.parent_columns == self._keys[parent][0]:
            return _ROWS if parent is self.rows else parent.name
        return (
            None if parent is self.rows else f"{parent.name}_by_{'_'.join(reference.parent_columns)}".replace("=", "_")
        )

    def _by_other_keys(self) -> list[DraftSection]:
        first = {section.name: section for section in self.related}
        sections: dict[str, DraftSection] = {}
        for reference in self.references:
            table, key, name = reference.parent, reference.parent_columns, self._kind(reference)
            if name in (None, _ROWS, table.name, *sections) or name is None or table.name not in first:
                continue
            section = sections[name] = DraftSection(name)
            self._source(section, table, [key])
            section.set("key", _joined_name(key), f"{shown(reference.table.name)} refers to it by this second key")
            if time := self._time(table):
                section.set("time", time.name, time.grounds)
            for list_name in ("date_format", "category", "drop"):
                for value, grounds in first[table.name].lists.get(list_name, {}).items():
                    if (value,) != key:
                        section.add(list_name, value, grounds)
            linked = (column for one in self.references if one.table is table for column in one.columns)
            for column in {*self._keys[table][0], *linked} - set(key):
                section.add("drop", column, f"a key of {shown(table.name)}")
        return list(sections.values())

    def _other_column(
        self, section: DraftSection, column: SurveyedColumn, time: times.TimeColumn | None, *, in_key: bool
    ) -> None:
        """Give a part to a column that would be a poor feature, or a dangerous one, as it stands."""
        table, name, count = column.table, column.name, column.distinct
        repeats = 2 * count <= len(column.cells)
        if column.unreadable:
            section.add("drop", name, f"it holds {column.cells.type}")
        elif self._any_times and (why := times.from_afterwards(column, time)):
            section.add("drop", name, why)
        elif table is not self.rows and labels.is_named_as_label(column) and column in labels.possible_labels(table):
            section.add("drop", name, "it looks like a label, and so may have been filled in later")
        elif shared := self._shared_with(column):
            section.add("link", name, shared)
        elif table is self.rows and _may_name_things(column) and repeats and not in_key:
            section.add("link", name, f"a guess: its {count:,} values repeat, as those of a card or a device do")
        elif is_id(name, SURE_ID) and not column.is_text and 0 < count <= _CODES and repeats:
            section.add("category", name, f"it is named as a code, and has {counted(count, 'value')}")
        elif (in_key or is_id(name, SURE_ID)) and count > limits.INDICATORS and not column.is_text:
            section.add("drop", name, "it is an id, which says nothing as a number or a category")
        elif table is self.rows and column.is_text and count > limits.INDICATORS and not repeats:
            section.add("drop", name, "it is text that differs in most rows")  # other tables leave that out unasked

    @cached_property
    def _any_times(self) -> bool:
        return any(map(self._time, self._keys))

    def _shared_with(self, column: SurveyedColumn) -> str | None:
        """Find a column of the same name and values in another table, where no table lists those values."""
        if not _may_name_things(column) or self._is_key_or_link(column):
            return None
        for table in self._keys:
            other = table.columns.get(table.raw.find(column.name) or "")
            if table is column.table or other is None or not _may_name_things(other) or self._is_key_or_link(other):
                continue
            own, others = overlap(column, other).cells, overlap(other, column).cells
            if max(own, others) >= 0.5 and not (column.unique and other.unique):
                return f"{percent(own)} of its cells are in the column of this name in {shown(table.name)}"
        return None

    def _is_key_or_link(self, column: SurveyedColumn) -> bool:
        linked = (one.columns for one in self.references if one.table is column.table)
        return (column.name,) in (self._keys[column.table][0], *linked)

    def _is_other_question(self, table: SurveyedTable) -> bool:
        """Whether it is a list of labels, like the rows. Even which rows such a table has may tell the future."""
        if any(one.declared and table in (one.table, one.parent) for one in self.references) or self._is_parent(table):
            return False
        return any(words(one.name) in (("label",), ("target",)) for one in labels.possible_labels(table))

    def _review(self, section: DraftSection, table: SurveyedTable, time: times.TimeColumn | None) -> None:
        """Leave out a table that a fit could not use, and note what a fit will ask for."""
        links, named = section.lists.get("link", {}), shown(table.table or table.name)
        if len(links) > limits.LINKS:
            self.to_do.append(f"Drop some links of {named}, as a table may have {limits.LINKS}.")
        if table is not self.rows and self._is_other_question(table):
            section.left_out = f"{named} has labels of its own, so even its rows may tell the future."
        elif table in self._too_far:
            section.left_out = f"a fit takes {limits.TABLES} related tables, and others are nearer to the rows."
        elif table is not self.rows and not links and not self._keys[table][0]:
            section.left_out = f"no key or link of {named} was found."
        elif not len(table.raw):
            self.to_do.append(f"Fill or delete the table {named}, which has no rows.")
        elif table is not self.rows and links and not time and not self._is_parent(table) and self._rows_are_timed:
            section.offer("timeless", True, "only if all its rows were known from the start. Otherwise name its time")
            self.to_do.append(f'Give the table {named} its "time", or confirm that it is "timeless".')


def _may_name_things(column: SurveyedColumn) -> bool:
    """Whether a column may name cards, devices or the like: it has too many values to be an ordinary category."""
    return column.distinct > (limits.INDICATORS if column.is_text else _CODES) and (
        column.is_text or is_id(column.name)
    )


def _joined_name(columns: Columns) -> str:
    return "+".join(columns)


def _joined_in_sql(columns: Columns) -> str:
    """A NULL in any part makes the whole NULL, as it makes a foreign key void."""
    return " || '|' || ".join(f"CAST({quoted(name)} AS TEXT)" for name in columns)
