"""Asking for plots and reports, and reading their words."""

import base64
import html
import re
from xml.etree import ElementTree

import numpy as np


def plot(client, model, kind, table=None, **options):
    if table is None:
        return client.get(f"/v1/models/{model['id']}/plots/{kind}", params=options)
    return client.apply(model, f"plots/{kind}", table, **options)


def texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def read(response):
    """A report's words, and the texts of each of its plots."""
    assert response.status_code == 200, response.text[:1000]
    words = html.unescape(re.sub(r"<[^>]*>", "", response.text.partition("<body>")[2]))
    return " ".join(words.split()), [texts(base64.b64decode(svg)) for svg in re.findall('base64,(.*?)"', response.text)]


def report(client, model, table=None, **options):
    if table is None:
        return read(client.get(f"/v1/models/{model['id']}/report"))
    return read(client.apply(model, "report", table, **options))


def correlated(rows, columns):
    random = np.random.default_rng(0)
    return random.normal(size=(rows, 2)) @ random.normal(size=(2, columns)) + random.normal(size=(rows, columns)) / 3
