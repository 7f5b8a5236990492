"""The process that draws: it is replaced when it dies, and no request waits for it without end."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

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
from tests.report.support import correlated
from tests.support import wait_until


def scene_of(*columns):
    pca = fit(summarise(correlated(9, len(columns))), Recipe(n_components=2)).pca
    return Scene.of(Model(Record(), Spec(), Encoder(list(columns)), pca), [0, 1])


SCENE = scene_of("a", "b")


@pytest.fixture(scope="module")
def painter():
    painter = Painter()
    yield painter
    painter.close()


def test_a_painter_that_died_is_replaced_by_one_that_draws_the_same(painter):
    first = painter.paint("correlation-circle", SCENE, "svg")
    painter._child.kill()
    painter._child.wait()
    assert painter.paint("correlation-circle", SCENE, "svg") == first


def test_a_painter_that_hangs_times_out_and_is_replaced(painter, monkeypatch):
    first = painter.paint("scree", SCENE, "svg")
    os.kill(painter._child.pid, signal.SIGSTOP)
    monkeypatch.setattr(painter, "_timeout_seconds", 0.1)
    with pytest.raises(Unavailable) as raised:
        painter.paint("scree", scene_of(*(f"{n:0100}" for n in range(2000))), "svg")  # more than a pipe holds
    monkeypatch.undo()
    assert raised.value.code == "drawing_timed_out"
    assert painter.paint("scree", SCENE, "svg") == first


def test_a_hang_up_ends_the_wait_for_a_turn_and_the_drawing(painter):
    def paint(left):
        stop_signal.set(left)
        return painter.paint("scree", SCENE, "svg")

    painter.paint("scree", SCENE, "svg")
    child, first_left, second_left = painter._child, threading.Event(), threading.Event()
    os.kill(child.pid, signal.SIGSTOP)
    with ThreadPoolExecutor(2) as threads:
        drawing = threads.submit(paint, first_left)
        wait_until(painter._lock.locked)
        waiting = threads.submit(paint, second_left)
        wait_until(waiting.running)
        second_left.set()
        assert isinstance(waiting.exception(), Cancelled)
        assert not drawing.done()
        first_left.set()
        assert isinstance(drawing.exception(), Cancelled)
    assert child.poll() is not None


def test_a_png_draws_chinese_with_an_installed_font(painter):
    fonts = (path for path in font_manager.findSystemFonts() if "Emoji" not in path)
    if not any(FT2Font(path).get_char_index(ord("数")) for path in fonts):
        pytest.skip("no font with Chinese letters is installed, such as Debian's fonts-wqy-microhei")
    pictures = [painter.paint("loadings", scene_of(name, "b"), "png") for name in ("数量", "重量")]
    assert pictures[0] != pictures[1]  # as boxes, they would be alike
