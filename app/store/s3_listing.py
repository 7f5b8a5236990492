"""Listing a folder in S3, whatever keys it holds."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote_plus, urlencode
from urllib.request import urlopen
from xml.etree import ElementTree

import obstore
from obstore.exceptions import InvalidPathError
from obstore.store import S3Store

from app.cancellation import check_cancelled
from app.store.s3_client import Client

if TYPE_CHECKING:
    from obstore import ObjectMeta

_SIGNED_FOR = timedelta(minutes=15)


def list_objects(client: Client, folder: str, after: str | None) -> Iterator["ObjectMeta"]:
    """In the order of their keys, fetched as they are needed."""
    stream: Iterator[Sequence[ObjectMeta]] | None = None

    def next_page(store: S3Store) -> Sequence["ObjectMeta"]:
        nonlocal stream
        # A stream that has failed gives no more, so the next try starts another from the last key.
        current, stream = stream or store.list(folder, offset=after), None
        try:
            page = next(current, [])
        except InvalidPathError:
            if page := _page_with_stray_keys(store, client.bucket, folder, after):
                return page
            raise  # an empty page would be taken for the end
        stream = current
        return page

    while page := client.call(next_page):
        after = page[-1]["path"]
        yield from page
        check_cancelled()


def _page_with_stray_keys(store: S3Store, bucket: str, folder: str, after: str | None) -> list["ObjectMeta"]:
    """obstore drops a whole page of ListObjectsV2 for one key such as `logs//x.txt`, so it only signs this request.

    It signs an endpoint's query along with its own. The `#` keeps the path that it appends out of that query.
    """
    query = {"list-type": 2, "encoding-type": "url", "prefix": f"{folder.rstrip('/')}/".lstrip("/")}
    address = obstore.sign(store, "GET", "", _SIGNED_FOR).partition("?")[0]
    endpoint = f"{address}?{urlencode(query | ({'start-after': after} if after else {}), quote_via=quote)}#"
    config: Any = {"aws_endpoint_url_s3": endpoint, "virtual_hosted_style_request": True}
    signer = S3Store(bucket, config=config, client_options={"allow_http": True})
    with urlopen(obstore.sign(signer, "GET", "", _SIGNED_FOR), timeout=30) as response:
        listing = ElementTree.parse(response).getroot()
    decode = unquote_plus if listing.findtext("{*}EncodingType") else str
    return [
        {
            "path": decode(item.findtext("{*}Key", "")),
            "size": int(item.findtext("{*}Size", "")),
            "e_tag": item.findtext("{*}ETag"),
            "last_modified": datetime.fromisoformat(item.findtext("{*}LastModified", "")),
            "version": None,
        }
        for item in listing.iterfind("{*}Contents")
    ]
