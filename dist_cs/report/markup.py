"""Fill the templates in templates/. They escape every value, so users' text is never markup."""

from base64 import b64encode
from collections.abc import Collection, Iterable, Sequence
from hashlib import sha256
from importlib.resources import files
from typing import Any
from xml.etree.ElementTree import Element, fromstring, tostring

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from dist_cs.messages import counted

Child = Element | str | None

LONGEST = 300  # characters of a user's text


def render(template: str, /, **values: Any) -> Markup:
    """Return a page, or a piece that another template takes as it is."""
    return Markup(_TEMPLATES.get_template(template).render(values))


def tag(name: str, /, *children: Child, **attributes: object) -> Element:
    """Make an element. In the name of an attribute a trailing underscore is dropped, and any other is a hyphen."""
    element = Element(name, {key.rstrip("_").replace("_", "-"): str(value) for key, value in attributes.items()})
    for child in children:
        if isinstance(child, Markup) and child:
            element.append(fromstring(child))
        elif isinstance(child, Element):
            element.append(child)
        elif child is not None and len(element):
            element[-1].tail = (element[-1].tail or "") + child
        elif child is not None:
            element.text = (element.text or "") + child
    return element


def document(title: str, *pieces: Child) -> str:
    """Return a whole page, which has no scripts and fetches nothing."""
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content="default-src 'none'; style-src 'unsafe-inline'"),
        tag("title", title),
        tag("style", str(_asset("style.css"))),
    )
    page = tag("html", head, tag("body", tag("main", *pieces)), lang="en")
    return "<!doctype html>\n" + tostring(page, "unicode", "html") + "\n"


def table(header: Sequence[str], rows: Iterable[Sequence[Child]], *, text: Collection[int] = (0,)) -> Element:
    """Make a table that scrolls sideways on a narrow screen. The columns in `text` hold words, and the rest numbers."""

    def row(kind: str, cells: Sequence[Child]) -> Element:
        return tag("tr", *(tag(kind, cell, class_="text" if at in text else "number") for at, cell in enumerate(cells)))

    body = tag("tbody", *(row("td", cells) for cells in rows))
    return tag("div", tag("table", tag("thead", row("th", header)), body), class_="scroll", tabindex=0)


def note(text: str) -> Element:
    return tag("p", text, class_="note")


def bar(share: float) -> Element:
    """Make a bar whose length is a share from -1 to 1. A negative one is hollow."""
    return tag("i", style=f"width:{abs(share):.0%}", class_="bar" if share >= 0 else "bar hollow")


def yes_or_no(value: bool) -> str:
    return "yes" if value else "no"


def shortened(value: object, longest: int = LONGEST) -> str:
    text = str(value)
    return text if len(text) <= longest else text[:longest] + "…"


def _asset(name: str) -> Markup:
    """Return one of our own style sheets or scripts."""
    return Markup((files(__package__) / "templates" / name).read_text(encoding="utf-8"))


def _digest(script: str) -> str:
    """Name a script as a content security policy does, so that a browser runs no other."""
    return "sha256-" + b64encode(sha256(script.encode()).digest()).decode()


_TEMPLATES = Environment(
    loader=PackageLoader("dist_cs.report"),
    autoescape=True,
    undefined=StrictUndefined,
    optimized=False,  # a template is filled about once, and folding its constants takes longer than that
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: Markup(tostring(value, "unicode", "html")) if isinstance(value, Element) else value,
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
_TEMPLATES.globals["asset"] = _asset
_TEMPLATES.filters |= {
    "counted": counted,
    "digest": _digest,
    "number": lambda value, form=",": format(value, form),
    "shortened": shortened,
}
