// Pans and zooms a drawing: drag, scroll or the arrow keys; Ctrl+scroll, a pinch on a trackpad, or plus and minus.

const STEP = 1.3;
const LARGEST = 4;
const LEGIBLE = 0.62; // of the page's own text size
const CLICK_SLOP = 4; // pixels that the pointer may move before a click becomes a drag
const ARROWS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

export class Viewport {
  #x = 0;
  #y = 0;
  #scale = 1;
  #moved = false; // until the user moves it, the drawing follows the size of its frame

  constructor(svg, scene) {
    Object.assign(this, { svg, scene });
    new ResizeObserver(() => this.#moved || this.#open()).observe(svg);
    svg.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    svg.addEventListener("pointerdown", (event) => this.#drag(event));
    svg.addEventListener("keydown", (event) => this.#key(event));
    svg.addEventListener("focusin", ({ target }) => target !== svg && this.#reveal(target));
    for (const button of svg.parentElement.querySelectorAll("[data-zoom]")) {
      const factor = { in: STEP, out: 1 / STEP }[button.dataset.zoom];
      button.addEventListener("click", () => (factor ? this.#zoom(factor) : this.#centre(this.#fittingScale)));
    }
  }

  /** For each new drawing in the scene. One too large to be read whole opens at its top, on the point `start`. */
  hold(size, start) {
    Object.assign(this, { size, start });
    this.#open();
  }

  /** Brings a point of the drawing to the upper middle, at a size that can be read. */
  lookAt({ x, y }) {
    const [{ width, height }, scale] = [this.#frame, Math.max(this.#scale, LEGIBLE * this.#naturalScale)];
    this.#show(width / 2 - x * scale, height / 3 - y * scale, scale);
  }

  get #frame() {
    return this.svg.getBoundingClientRect();
  }

  get #naturalScale() {
    return parseFloat(getComputedStyle(document.documentElement).fontSize) / 14;
  }

  get #fittingScale() {
    const { width, height } = this.#frame;
    return Math.min(width / this.size.width, height / this.size.height, 1.4 * this.#naturalScale);
  }

  #open() {
    const [{ width }, natural] = [this.#frame, this.#naturalScale];
    if (!width) return;
    if (this.#fittingScale >= LEGIBLE * natural) {
      this.#centre(this.#fittingScale);
    } else {
      const scale = Math.max(Math.min(natural, width / this.size.width), LEGIBLE * natural);
      const middle = this.size.width * scale <= width + 1 ? this.size.width / 2 : this.start.x;
      this.#show(width / 2 - middle * scale, 0, scale);
    }
    this.#moved = false;
  }

  #centre(scale) {
    const { width, height } = this.#frame;
    this.#show((width - this.size.width * scale) / 2, (height - this.size.height * scale) / 2, scale);
  }

  /** Some of the drawing always stays in sight. */
  #show(x, y, scale) {
    const { width, height } = this.#frame;
    this.#x = Math.min(Math.max(x, 80 - this.size.width * scale), width - 80);
    this.#y = Math.min(Math.max(y, 80 - this.size.height * scale), height - 80);
    this.#scale = scale;
    this.#moved = true;
    this.scene.setAttribute("transform", `translate(${this.#x} ${this.#y}) scale(${scale})`);
  }

  #pan(right, down) {
    this.#show(this.#x + right, this.#y + down, this.#scale);
  }

  #zoom(factor, x = this.#frame.width / 2, y = this.#frame.height / 2) {
    const scale = Math.min(Math.max(this.#scale * factor, this.#fittingScale / 2), LARGEST);
    const ratio = scale / this.#scale;
    this.#show(x - (x - this.#x) * ratio, y - (y - this.#y) * ratio, scale);
  }

  #wheel(event) {
    event.preventDefault();
    const [right, down] = [event.deltaX, event.deltaY].map((delta) => -delta * (event.deltaMode ? 20 : 1));
    const { left, top } = this.#frame;
    const factor = Math.min(Math.max(Math.exp(down / 100), 1 / STEP), STEP);
    if (event.ctrlKey || event.metaKey) this.#zoom(factor, event.clientX - left, event.clientY - top);
    else this.#pan(right, down);
  }

  #drag(down) {
    if (down.button !== 0) return;
    const [x, y, ended] = [this.#x, this.#y, new AbortController()];
    const follow = ({ clientX, clientY, pointerId }) => {
      const [right, lower] = [clientX - down.clientX, clientY - down.clientY];
      if (Math.hypot(right, lower) > CLICK_SLOP) this.svg.setPointerCapture(pointerId); // so no box gets a click
      if (this.svg.hasPointerCapture(pointerId)) this.#show(x + right, y + lower, this.#scale);
    };
    window.addEventListener("pointermove", follow, { signal: ended.signal });
    for (const type of ["pointerup", "pointercancel"]) {
      window.addEventListener(type, () => ended.abort(), { signal: ended.signal });
    }
  }

  #key(event) {
    const factor = { "+": STEP, "=": STEP, "-": 1 / STEP }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || !(factor || ARROWS[event.key])) return;
    event.preventDefault();
    if (factor) this.#zoom(factor);
    else this.#pan(...ARROWS[event.key].map((direction) => direction * 80));
  }

  #reveal(box) {
    if (!box.matches(":focus-visible")) return;
    const [frame, inner] = [this.#frame, box.getBoundingClientRect()];
    const shift = (low, high) =>
      Math.max(frame[low] + 20 - inner[low], 0) + Math.min(frame[high] - 20 - inner[high], 0);
    this.#pan(shift("left", "right"), shift("top", "bottom"));
  }
}
