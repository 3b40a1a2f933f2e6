// The part of a long diagram that is on show. web/results/graph_folds.py has chosen what can be folded.

const MOST_BOXES = 250; // laying out more would freeze the page

const holds = ({ start, stop }, index) => start <= index && index < stop;

export class Folding {
  #open = new Set();

  constructor(diagram, folds) {
    Object.assign(this, { diagram, folds });
  }

  get isAnyOpen() {
    return this.#open.size > 0;
  }

  foldAll() {
    this.#open.clear();
  }

  /** Opens the outermost fold that hides a box, or all that do. If that shows too much, the others close. */
  open(index, { all = false } = {}) {
    const path = [];
    for (let folds = this.folds, fold; (fold = folds.find((each) => holds(each, index))); folds = fold.inner) {
      path.push(fold);
      if (!all && !this.#open.has(fold)) break;
    }
    if (path.every((fold) => this.#open.has(fold))) return false;
    this.#open = new Set([...this.#open, ...path]);
    if (this.shown().boxes.length > MOST_BOXES) this.#open = new Set(path);
    return true;
  }

  /** A diagram in which each closed fold is one box. Its `places` say where each box of the whole one went. */
  shown() {
    const closedIn = (folds) => folds.flatMap((fold) => (this.#open.has(fold) ? closedIn(fold.inner) : [fold]));
    const closed = new Map(closedIn(this.folds).map((fold) => [fold.start, fold]));
    const [boxes, places] = [[], []];
    while (places.length < this.diagram.boxes.length) {
      const fold = closed.get(places.length);
      boxes.push(fold ? this.#asBox(fold) : this.diagram.boxes[places.length]);
      do places.push(boxes.length - 1);
      while (fold && places.length < fold.stop);
    }
    const arrows = this.diagram.arrows.map((each) => ({ ...each, source: places[each.source], target: places[each.target] }));
    return { boxes, places, arrows: arrows.filter(({ source, target }) => source !== target), branches: this.diagram.branches };
  }

  #asBox({ start, stop, title }) {
    const boxes = this.diagram.boxes.slice(start, stop);
    const branch = boxes.every((each) => each.branch === boxes[0].branch) ? boxes[0].branch : null;
    return { kind: "fold", title, start, count: boxes.length, branch, operations: boxes.flatMap((each) => each.operations) };
  }
}
