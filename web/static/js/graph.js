// Draws the compiler's diagram (compiler/results/diagram.py). It is loaded, with its layout library, on first use.

import { Graph, layout } from "../vendor/dagre.js";
import { markAgain } from "./follow.js";
import { Folding } from "./graph_folds.js";
import { offerSearch } from "./graph_search.js";
import { find } from "./page.js";
import { Viewport } from "./viewport.js";

// In the drawing's own units. The font is monospaced, so no text needs measuring. See graph.css.
const CHARACTER = 7.8;
const HEAD = 26;
const ROW = 22;
const NOTE = 14; // a second line under a heading
const GAP = 30; // between ranks of boxes
const PADDING = 10;
const LONGEST_NAME = 36;
const DEVICES = { opencl: { label: "OpenCL", tone: "device" }, llvm: { label: "CPU", tone: "host" } };
const CARDS = ["call", "library"];

function element(tag, attributes = {}, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const shorten = (text) => (text.length > LONGEST_NAME ? `${text.slice(0, LONGEST_NAME - 1)}…` : text);

/** What is written on a box: its heading and its rows, each as a left and a right part. */
function wording(box) {
  if (box.kind === "fold") return [[box.title, ""], ["", `${box.count} ${box.count === 1 ? "box" : "boxes"}: click to unfold`]];
  const device = DEVICES[box.device]?.label ?? "";
  const [{ name, type }] = box.operations;
  if (CARDS.includes(box.kind)) {
    const rows = box.operations.map((each) => [shorten(each.name), shorten(each.type)]);
    return [[shorten(box.title), box.kind === "library" ? `${device} library` : device], ...rows];
  }
  if (box.kind === "copy") return [[`Copy to ${device}`, shorten(type)]];
  if (box.kind === "if" || box.kind === "check") return [[`${box.title} ${shorten(name)}`, device]];
  if (box.kind === "input") return [[shorten(name), device], ["", shorten(type)]];
  if (box.kind === "output") return [[box.title, device], ["", shorten(type)]];
  return [[box.kind === "view" ? shorten(name) : box.title, shorten(type)]];
}

function tooltip(box) {
  const describe = ({ name, variable, type, constants, nodes, lines }) => [
    `${name === variable ? name : `${variable} = ${name}`}: ${type}`,
    ...constants.map((constant) => `    reads ${constant}`),
    ...(nodes.length ? [`    model node ${nodes.join(", ")}`] : []),
    ...(lines.length ? [`    line ${lines.join(", ")}`] : []),
  ];
  const kernels = box.kernels.length ? [`Launches ${box.kernels.join(", ")}`] : [];
  return [box.title, ...box.operations.flatMap(describe), ...kernels].join("\n");
}

function foldTooltip({ title, operations }) {
  const nodes = operations.flatMap((each) => each.nodes);
  return nodes.length ? `${title}\nModel nodes ${nodes[0]} to ${nodes.at(-1)}` : title;
}

function arrange({ boxes, arrows, branches }) {
  const graph = new Graph({ compound: true });
  graph.setGraph({ ranksep: GAP, nodesep: 24, edgesep: 24, marginx: 16, marginy: 16 });
  const enclose = (node, branch) => {
    if (branch === null) return;
    graph.setNode(`branch ${branch}`, {}).setParent(node, `branch ${branch}`);
    enclose(`branch ${branch}`, branches[branch].parent);
  };
  boxes.forEach((box, index) => {
    const lines = wording(box);
    const characters = Math.max(...lines.map(([left, right]) => left.length + right.length + (left ? 2 : -1)));
    const height = HEAD + (CARDS.includes(box.kind) ? (lines.length - 1) * ROW + 6 : (lines.length - 1) * NOTE);
    graph.setNode(`box ${index}`, { lines, width: characters * CHARACTER + 2 * PADDING, height });
    enclose(`box ${index}`, box.branch);
  });
  for (const { source, target, is_control } of arrows) graph.setEdge(`box ${source}`, `box ${target}`, { is_control });
  layout(graph);
  return graph;
}

/** Choosing `drawn` follows the operation's model node, or else its line. */
function leadsTo({ lines, nodes }, drawn) {
  const key = nodes[0] ?? lines[0];
  if (key !== undefined) Object.assign(drawn.dataset, { origin: JSON.stringify(lines), node: JSON.stringify(key) });
  return drawn;
}

function drawBox(box, { x, y, width, height, lines }, sources) {
  const tone = box.kind === "library" ? "library" : (DEVICES[box.device]?.tone ?? "neutral");
  const isCard = CARDS.includes(box.kind);
  const rx = ["input", "output"].includes(box.kind) ? 14 : 6;
  const texts = lines.flatMap(([left, right], row) => {
    const middle = isCard && row ? HEAD + 3 + (row - 0.5) * ROW : HEAD / 2 + row * (NOTE + 1);
    const words = [
      element("text", { x: PADDING, y: middle, class: row ? "operator" : "heading" }, left),
      element("text", { x: width - PADDING, y: middle, class: row || lines.length === 1 ? "type" : "place" }, right),
    ];
    if (!isCard || !row) return words;
    const band = element("rect", { x: 2, y: middle - ROW / 2, width: width - 4, height: ROW, rx: 3 });
    return [leadsTo(box.operations[row - 1], element("g", { class: "operation" }, band, ...words))];
  });
  const body = `M0 ${HEAD}H${width}V${height - 6}q0 6 -6 6H6q-6 0 -6 -6z`;
  const group = element(
    "g",
    { class: `box ${box.kind}-box ${tone}`, transform: `translate(${x - width / 2} ${y - height / 2})` },
    element("title", {}, box.kind === "fold" ? foldTooltip(box) : tooltip(box)),
    element("rect", { class: "fill", width, height, rx }),
    ...(isCard ? [element("path", { class: "body", d: body })] : []),
    element("rect", { class: "outline", width, height, rx }),
    ...texts,
  );
  if (box.kind === "fold") {
    Object.assign(group.dataset, { unfold: box.start, origin: JSON.stringify(box.operations.flatMap((each) => each.lines)) });
    Object.assign(group, { tabIndex: 0, role: "button", ariaLabel: `${box.title}: unfold` });
  } else if (!isCard) leadsTo(box.operations[0], group);
  else group.dataset.node = group.querySelector("[data-node]")?.dataset.node ?? "null";
  if (box.function) {
    // A library's kernels are its own, so there is only the host's call to show.
    const language = box.kernels.length && box.kind !== "library" ? "opencl" : "llvm";
    const names = language === "opencl" ? box.kernels : [box.function];
    const query = new URLSearchParams(names.map((name) => ["function", name]));
    Object.assign(group.dataset, { language, code: `${sources[language]}?${query}` });
    Object.assign(group, { tabIndex: 0, role: "link", ariaLabel: `${box.title}: show its code` });
  }
  return group;
}

/** Along dagre's route, but always out of the bottom of one box and into the top of the next. */
function drawArrow({ points, is_control }, source, target) {
  const route = points.slice(1, -1);
  const port = (box, towards, side) => {
    const reach = box.width / 2 - 18;
    return { x: box.x + reach * Math.tanh((towards.x - box.x) / box.width), y: box.y + (side * box.height) / 2 };
  };
  const [start, end] = [port(source, route[0], 1), port(target, route.at(-1), -1)];
  const [first, last] = [route[0].y + GAP / 2, route.at(-1).y - GAP / 2]; // where it passes other boxes
  const between = route.slice(1, -1);
  const lane = between.length ? [{ ...between[0], y: first }, ...between, { ...between.at(-1), y: last }] : [];
  const stops = [start, ...lane, { x: end.x, y: end.y - 7 }];
  const curves = stops.slice(1).map(({ x, y }, index) => {
    const middle = (stops[index].y + y) / 2;
    return `C${stops[index].x} ${middle} ${x} ${middle} ${x} ${y}`;
  });
  const d = `M${start.x} ${start.y}${curves.join("")}V${end.y}`;
  return element("path", { d, class: is_control ? "arrow control" : "arrow", "marker-end": "url(#arrowhead)" });
}

function drawBranch({ title }, { x, y, width, height }) {
  return element(
    "g",
    { class: "branch", transform: `translate(${x - width / 2} ${y - height / 2})` },
    element("rect", { width, height, rx: 10 }),
    element("text", { x: 8, y: -8 }, title),
  );
}

export function drawGraph(svg) {
  const [diagram, sources, folds] = ["graph", "sources", "folds"].map((name) => JSON.parse(svg.dataset[name]));
  const [folding, scene, foldButton] = [new Folding(diagram, folds), element("g"), find("#fold-graph")];
  const head = { id: "arrowhead", viewBox: "0 0 8 8", refX: 7, refY: 4, markerWidth: 5, markerHeight: 5 };
  svg.replaceChildren(element("marker", { ...head, orient: "auto" }, element("path", { d: "M0 0L8 4L0 8z" })), scene);
  const viewport = new Viewport(svg, scene);
  let drawn; // the element and the place of each box of the whole diagram, or of the fold that hides it

  function draw() {
    const shown = folding.shown();
    const graph = arrange(shown);
    const boxes = shown.boxes.map((box, index) => drawBox(box, graph.node(`box ${index}`), sources));
    scene.replaceChildren(
      ...shown.branches.flatMap((each, index) => (graph.hasNode(`branch ${index}`) ? [drawBranch(each, graph.node(`branch ${index}`))] : [])),
      ...graph.edges().map((edge) => drawArrow(graph.edge(edge), graph.node(edge.v), graph.node(edge.w))),
      ...boxes,
    );
    drawn = shown.places.map((index) => ({ group: boxes[index], place: graph.node(`box ${index}`) }));
    viewport.hold(graph.graph(), drawn[0].place);
    if (foldButton) foldButton.disabled = !folding.isAnyOpen;
    markAgain();
  }

  function unfold({ target }) {
    const start = target.closest("[data-unfold]")?.dataset.unfold;
    if (start === undefined || !folding.open(Number(start))) return;
    draw();
    viewport.lookAt(drawn[start].place);
    (drawn[start].group.hasAttribute("tabindex") ? drawn[start].group : svg).focus({ preventScroll: true });
  }

  draw();
  svg.addEventListener("click", unfold);
  svg.addEventListener("keydown", (event) => event.key === "Enter" && !event.ctrlKey && !event.metaKey && unfold(event));
  foldButton?.addEventListener("click", () => {
    folding.foldAll();
    draw();
    svg.focus();
  });
  offerSearch(diagram.boxes, (index) => {
    svg.querySelector(".found")?.classList.remove("found");
    if (index === null) return;
    if (folding.open(index, { all: true })) draw();
    drawn[index].group.classList.add("found");
    viewport.lookAt(drawn[index].place);
  });
}
