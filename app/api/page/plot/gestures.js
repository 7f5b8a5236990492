// The pointer on a plot. uPlot itself zooms to a box that the mouse drags out.

const TAP_PIXELS = 6; // a pointer that moves further is dragging
const REACH = { mouse: 14, touch: 28 };

/** `plot` has point(place, reach), choose(place, reach), pan(dx, dy) and zoom(factor, place). Places are in pixels. */
export function followPointer(surface, plot) {
  const pressed = new Map(); // each pointer's last place
  let travelled = 0;
  const reachOf = ({ pointerType }) => REACH[pointerType] ?? REACH.touch;
  const placeOf = ({ clientX, clientY }) => {
    const { left, top } = surface.getBoundingClientRect();
    return [clientX - left, clientY - top];
  };

  surface.onpointerdown = (event) => {
    if (!pressed.size) travelled = 0;
    pressed.set(event.pointerId, placeOf(event));
  };
  surface.onpointermove = (event) => {
    const [before, place] = [pressed.get(event.pointerId), placeOf(event)];
    if (!before) return plot.point(place, reachOf(event));
    const other = [...pressed.values()].find((one) => one !== before);
    pressed.set(event.pointerId, place);
    travelled += distance(before, place);
    if (other) plot.zoom(distance(place, other) / distance(before, other), other);
    else if (event.pointerType !== "mouse" || event.shiftKey) plot.pan(place[0] - before[0], place[1] - before[1]);
  };
  surface.onpointerup = (event) => {
    const isTap = pressed.delete(event.pointerId) && !pressed.size && travelled < TAP_PIXELS;
    if (isTap) plot.choose(placeOf(event), reachOf(event));
  };
  surface.onpointerleave = (event) => {
    pressed.delete(event.pointerId);
    plot.point(null);
  };
  // A bare wheel scrolls the page. A pinch on a touchpad comes as a wheel with Ctrl.
  surface.onwheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    plot.zoom(Math.exp(-Math.max(-30, Math.min(event.deltaY, 30)) / 100), placeOf(event));
  };
}

const distance = ([x, y], [otherX, otherY]) => Math.hypot(x - otherX, y - otherY);
