"""What the names of tables and columns suggest. Names only ever add to what the values show."""

import re
import unicodedata

Words = tuple[str, ...]

ID = {"id", "key", "code", "no", "nr", "num", "number", "uuid", "guid", "pk", "fk", "sk"}
SURE_ID = ID - {"no", "nr", "num", "number"}  # those four may also count something
LABEL = {"label", "target", "y", "class", "fraud", "fraudulent", "spam", "churn", "churned", "default", "defaulted"}
LABEL |= {"chargeback", "abuse", "laundering", "sar", "illicit", "suspicious", "anomaly", "bad", "defective"}

TIME = {"time", "timestamp", "ts", "date", "datetime", "at", "step"}
KNOWN = {"known", "recorded", "ingested", "loaded", "inserted", "received", "reported"}
BEGUN = {"created", "creation", "opened", "open", "registered", "signup", "joined", "start", "started", "since"}
AFTERWARDS = {"updated", "modified", "edit", "edited", "last", "closed", "deleted", "end", "ended", "confirmed"}
NO_EVENT = {"birth", "birthday", "birthdate", "dob", "born", "expiry", "expires", "expiration", "due", "until"}

_DECORATION = {"tbl", "dim", "fact", "fct", "stg", "raw", "table", "data", "dataset", "export"}
_LISTED = ID | LABEL | TIME | KNOWN | BEGUN | AFTERWARDS | NO_EVENT
_ENDINGS = (("^people$", "person"), ("(?<=..)ies?$", "y"), ("(?<=.[sxh])es?$", ""), ("(?<=.[^s])s$", ""))


def words(name: str) -> Words:
    """Split OwnerUserId, owner_user_ids and "Owner user ID" alike, each word in the singular."""
    name = unicodedata.normalize("NFKC", name)
    spaced = re.sub(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return tuple(map(_singular, re.findall(r"[^\W_]+", spaced.casefold())))


def subject(table: str) -> Words:
    """Return what a table holds: ("customer",) for sales.dim_customers."""
    named = words(table.rpartition(".")[2])
    return tuple(word for word in named if word not in _DECORATION and not word.isdigit()) or named


def stem(column: str) -> Words:
    """Return a column's words without a last one such as "id"."""
    named = words(column)
    return named[:-1] if named and named[-1] in ID else named


def is_id(column: str, among: set[str] = ID) -> bool:
    return not among.isdisjoint(words(column)[-1:])


def without_initials(column: str) -> Words:
    """Return a column's words without the letters that stand for its table, as in o_custkey and c_custkey."""
    named = words(column)
    return named[1:] if len(named) > 1 and len(named[0]) <= 2 and named[0] not in ID and named[1] not in ID else named


def names_table(column: str, table: str) -> int:
    """Return how many letters of a column's name spell the table's subject, as in owner_user_id, userid or id_user."""
    held, named = "".join(subject(table)), words(column)
    if len(named) > 1 and named[0] in ID:
        named = named[1:]
    endings = {"".join(named[start:]) for start in range(len(named))}
    return len(held) if held and not endings.isdisjoint(held + word for word in ("", *ID)) else 0


def _singular(word: str) -> str:
    """Return one form for a noun's singular and its plural, which need not be a word: "movy" for movie and movies."""
    if word in _LISTED:
        return word
    for ending, form in _ENDINGS:
        if (shorter := re.sub(ending, form, word)) != word:
            return _singular(shorter)
    return word
