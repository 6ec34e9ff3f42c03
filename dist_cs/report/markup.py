"""Fill the templates in templates/. They escape every value, so users' text is never markup."""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from dist_cs.messages import counted

LONGEST = 300  # characters of a user's text


def render(template: str, /, **values: Any) -> Markup:
    """Return a page, or a piece that another template takes as it is."""
    return Markup(_TEMPLATES.get_template(template).render(values))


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
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
_TEMPLATES.globals["asset"] = _asset
_TEMPLATES.filters |= {
    "counted": counted,
    "digest": _digest,
    "number": lambda value, form=",": format(value, form),
    "shortened": shortened,
}
