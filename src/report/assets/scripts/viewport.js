// Pans and zooms a drawing, with a strip beside it that shows the whole and where the view is.
import { html, svg } from "./dom.js";

const dragDistance = 4;
const startScale = 0.9;
/** The least scales at which the view starts with the whole drawing, and with the whole of a cut. */
const wholeAtStartScale = 0.55;
const overviewScale = 0.35;
const readableScale = 0.72;
const largestScale = 2.5;
const keyMoves = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

/** Calls `move` for each step of a drag. The pointer is captured, so a drag ends in no click on a box. */
function onDrag(element, move) {
  let last;
  element.addEventListener("pointerdown", (event) => {
    last = event;
  });
  element.addEventListener("pointermove", (event) => {
    if (!last || event.buttons !== 1) return;
    const [dx, dy] = [event.clientX - last.clientX, event.clientY - last.clientY];
    if (!element.hasPointerCapture(event.pointerId) && Math.hypot(dx, dy) < dragDistance) return;
    element.setPointerCapture(event.pointerId);
    last = event;
    move(dx, dy, event);
  });
  element.addEventListener("pointerup", () => {
    last = undefined;
  });
}

/** Centres what is smaller than its room, and keeps the rest in sight, with some `slack` at its ends. */
function confine(offset, size, room, slack) {
  return size <= room ? (room - size) / 2 : Math.min(Math.max(offset, room - size - slack), slack);
}

export class Viewport {
  #content = svg("g", { class: "content" });
  #canvas = svg("svg", { class: "canvas", tabindex: 0 }, this.#content);
  #marks = svg("svg", { preserveAspectRatio: "none" });
  #thumb = html("div.thumb");
  #strip = html("div.strip", this.#marks, this.#thumb);
  element = html("div.viewport", this.#canvas, this.#strip);
  #size = { width: 1, height: 1 };
  #boxes = [];
  #x = 0;
  #y = 0;
  #scale = 1;

  constructor() {
    onDrag(this.#canvas, (dx, dy) => this.#pan(dx, dy));
    onDrag(this.#strip, (_dx, _dy, event) => this.#jump(event));
    this.#strip.addEventListener("click", (event) => this.#jump(event));
    this.#canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    this.#canvas.addEventListener("keydown", (event) => this.#key(event));
    new ResizeObserver(() => this.#pan(0, 0)).observe(this.element);
  }

  show(size, boxes, drawing, marks) {
    this.#boxes = boxes;
    this.#size = size;
    this.#content.replaceChildren(drawing);
    this.#marks.setAttribute("viewBox", `0 0 1 ${size.height}`);
    this.#marks.replaceChildren(...marks);
  }

  /** Where a point of the drawing is in the view. */
  onScreen({ x, y }) {
    return { x: this.#x + x * this.#scale, y: this.#y + y * this.#scale };
  }

  /** Puts a point of the drawing at a point of the view, by default its centre. */
  place(point, spot = this.#centre()) {
    const now = this.onScreen(point);
    this.#pan(spot.x - now.x, spot.y - now.y);
  }

  /** Centres a box, at a size at which names can be read. */
  focus(box) {
    this.#scale = Math.max(this.#scale, readableScale);
    this.#frame(box.y);
    const { x } = this.onScreen(box);
    const half = (box.width * this.#scale) / 2;
    if (x < half || x + half > this.#canvas.clientWidth) this.place(box);
  }

  /** Starts at a box, with as much around it as can still be read. */
  start(box) {
    this.#scale = Math.min(this.#canvas.clientWidth / this.#size.width, startScale);
    if (this.#wholeScale() >= wholeAtStartScale) this.zoom(Math.min(this.#wholeScale() / this.#scale, 1));
    else if (box.kind === "crossing" && this.#scale >= overviewScale) this.place(box);
    else this.focus(box);
  }

  zoom(factor, spot = this.#centre()) {
    const point = { x: (spot.x - this.#x) / this.#scale, y: (spot.y - this.#y) / this.#scale };
    this.#scale = Math.min(Math.max(this.#scale * factor, this.#wholeScale()), largestScale);
    this.place(point, spot);
  }

  showWhole() {
    this.zoom(0);
  }

  /** Goes to a height, and centres the boxes that are then in sight: long graphs drift sideways. */
  #frame(y) {
    this.place({ x: 0, y });
    const sides = this.#inSight().flatMap((box) => [box.x - box.width / 2, box.x + box.width / 2]);
    this.place({ x: sides.length > 0 ? (Math.min(...sides) + Math.max(...sides)) / 2 : this.#size.width / 2, y });
  }

  #inSight() {
    return this.#boxes.filter((box) => Math.abs(this.onScreen(box).y - this.#centre().y) < this.#centre().y);
  }

  #wholeScale() {
    return Math.min(this.#canvas.clientWidth / this.#size.width, this.#canvas.clientHeight / this.#size.height, 1) || 1;
  }

  #centre() {
    return { x: this.#canvas.clientWidth / 2, y: this.#canvas.clientHeight / 2 };
  }

  /** Returns whether anything moved. */
  #pan(dx, dy) {
    const [x, y] = [this.#x, this.#y];
    const [height, room] = [this.#size.height * this.#scale, this.#canvas.clientHeight];
    this.#x = confine(x + dx, this.#size.width * this.#scale, this.#canvas.clientWidth, this.#centre().x / 2);
    this.#y = confine(y + dy, height, room, 0);
    this.#content.setAttribute("transform", `translate(${this.#x} ${this.#y}) scale(${this.#scale})`);
    this.#thumb.style.top = `${(100 * Math.max(-this.#y, 0)) / height}%`;
    this.#thumb.style.height = `${100 * Math.min(room / height, 1)}%`;
    return x !== this.#x || y !== this.#y;
  }

  #jump({ clientY }) {
    const { top, height } = this.#strip.getBoundingClientRect();
    this.#frame(((clientY - top) / height) * this.#size.height);
  }

  /** A pinch arrives as a wheel with Ctrl. At the drawing's end, the wheel goes back to the page. */
  #wheel(event) {
    if (event.ctrlKey || event.metaKey) {
      const { left, top } = this.#canvas.getBoundingClientRect();
      const step = Math.min(Math.max(event.deltaY, -25), 25);
      this.zoom(Math.exp(-step / 100), { x: event.clientX - left, y: event.clientY - top });
      event.preventDefault();
    } else if (this.#pan(-event.deltaX, -event.deltaY)) {
      if (event.deltaX === 0) this.#followBoxes();
      event.preventDefault();
    }
  }

  /** Moves sideways if scrolling has left all boxes out of sight. */
  #followBoxes() {
    const { x, y } = this.#centre();
    if (!this.#inSight().some((box) => Math.abs(this.onScreen(box).x - x) < x))
      this.#frame((y - this.#y) / this.#scale);
  }

  #key(event) {
    const move = keyMoves[event.key];
    if (!move) return;
    this.#pan(80 * move[0], 80 * move[1]);
    event.preventDefault();
  }
}
