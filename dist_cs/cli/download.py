"""The `download` command."""

from typing import Annotated

from typer import Argument, Option

from dist_cs.cli.console import reporting, say


def download(
    collection: Annotated[str, Argument(metavar="uk2006|uk2007", help="The collection.")],
    out: Annotated[str, Option(metavar="DIR", help="The folder for the files. Those already there are kept.")],
    mirror: Annotated[str | None, Option(metavar="URL", help="A site with the publisher's folders and files.")] = None,
) -> None:
    """Fetch a WEBSPAM collection: labels, host graph and features."""
    with reporting():
        from dist_cs.data import webspam_download

        webspam_download.download(collection, out, webspam_download.SITE if mirror is None else mirror)
    credit = (
        f"WEBSPAM-{collection.upper()} is in {out}. It was crawled by the Laboratory of Web Algorithmics, University "
        "of Milan, and labelled by volunteers. The labels are for non-commercial use (CC BY-NC-SA)."
    )
    say([credit])
