"""The process that draws: it is replaced when it dies, and no request waits for it without end."""

import os
import signal
import threading
from contextvars import copy_context

import psutil
import pytest
from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

from app.cancellation import stop_signal
from app.core.fitting import Recipe, fit
from app.core.summary import summarise
from app.errors import Cancelled, Unavailable
from app.model.encoder import Encoder
from app.model.model import Model, Record
from app.model.spec import Spec
from app.report.painter import Painter
from app.report.scene import Scene
from tests.report.support import correlated, plot
from tests.support import WINE, Server, wait_until


def scene_of(*columns):
    pca = fit(summarise(correlated(9, len(columns))), Recipe(n_components=2)).pca
    return Scene.of(Model(Record(), Spec(), Encoder(list(columns)), pca), [0, 1])


SCENE = scene_of("a", "b")


@pytest.fixture(scope="module")
def painter():
    painter = Painter()
    yield painter
    painter.close()


def worker_of(painter):
    return painter._pool.submit(os.getpid).result()


def test_a_worker_that_died_is_replaced_by_one_that_draws_the_same(painter):
    first, worker = painter.paint("correlation-circle", SCENE, "svg"), worker_of(painter)
    os.kill(worker, signal.SIGKILL)
    wait_until(lambda: not psutil.pid_exists(worker))
    assert painter.paint("correlation-circle", SCENE, "svg") == first


def test_a_plot_that_takes_too_long_ends_its_worker(painter, monkeypatch):
    first, worker = painter.paint("scree", SCENE, "svg"), worker_of(painter)
    monkeypatch.setattr(painter, "_timeout_seconds", 0.001)
    with pytest.raises(Unavailable, match="Try again"):
        painter.paint("scree", SCENE, "svg")
    monkeypatch.undo()
    wait_until(lambda: not psutil.pid_exists(worker))
    assert painter.paint("scree", SCENE, "svg") == first


def test_the_wait_for_a_busy_worker_ends_at_a_hang_up_or_the_timeout(painter, monkeypatch):
    first, worker = painter.paint("scree", SCENE, "svg"), worker_of(painter)
    context, left = copy_context(), threading.Event()
    context.run(stop_signal.set, left)
    left.set()
    os.kill(worker, signal.SIGSTOP)
    with pytest.raises(Cancelled):
        context.run(painter.paint, "scree", SCENE, "svg")
    monkeypatch.setattr(painter, "_timeout_seconds", 0.1)
    with pytest.raises(Unavailable, match="not drawn within"):
        painter.paint("scree", SCENE, "svg")
    monkeypatch.undo()
    os.kill(worker, signal.SIGKILL)
    wait_until(lambda: not psutil.pid_exists(worker))
    assert painter.paint("scree", SCENE, "svg") == first


def test_nothing_outlives_a_killed_server(tmp_path):
    with Server(tmp_path) as server:
        assert plot(server.client, server.client.fit(WINE), "scree").status_code == 200
        children = psutil.Process(server.process.pid).children(recursive=True)
        assert children
        server.process.kill()
        wait_until(lambda: not any(map(is_alive, children)))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_png_draws_chinese_with_an_installed_font(painter):
    fonts = (path for path in font_manager.findSystemFonts() if "Emoji" not in path)
    if not any(FT2Font(path).get_char_index(ord("数")) for path in fonts):
        pytest.skip("no font with Chinese letters is installed, such as Debian's fonts-wqy-microhei")
    pictures = [painter.paint("loadings", scene_of(name, "b"), "png") for name in ("数量", "重量")]
    assert pictures[0] != pictures[1]  # as boxes, they would be alike
