// Draws the compiler's diagram (compiler/job/diagram.py). It is loaded, with its layout library, on first use.

import { Graph, layout } from "../vendor/dagre.js";
import { Viewport } from "./viewport.js";

// In the drawing's own units. The font is monospaced, so no text needs measuring. See graph.css.
const CHARACTER = 7.8;
const HEAD = 26;
const ROW = 22;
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
  const device = DEVICES[box.device]?.label ?? "";
  const [{ name, type }] = box.operations;
  if (CARDS.includes(box.kind)) {
    const rows = box.operations.map((each) => [shorten(each.name), shorten(each.type)]);
    return [[shorten(box.title), box.kind === "library" ? `${device} library` : device], ...rows];
  }
  if (box.kind === "copy") return [[`Copy to ${device}`, shorten(type)]];
  if (box.kind === "if" || box.kind === "check") return [[`${box.title} ${shorten(name)}`, device]];
  const heading = ["input", "view"].includes(box.kind) ? `${box.title} ${shorten(name)}` : box.title;
  return [[heading, `${shorten(type)} ${device}`.trim()]];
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

function arrange({ boxes, arrows, branches }) {
  const graph = new Graph({ compound: true });
  graph.setGraph({ ranksep: branches.length ? 18 : 26, nodesep: 28, edgesep: 24, marginx: 16, marginy: 16 });
  branches.forEach(({ parent }, index) => {
    graph.setNode(`branch ${index}`, {});
    if (parent !== null) graph.setParent(`branch ${index}`, `branch ${parent}`);
  });
  boxes.forEach((box, index) => {
    const lines = wording(box);
    const characters = Math.max(...lines.map(([left, right]) => left.length + right.length + 2));
    const height = HEAD + (lines.length > 1 ? (lines.length - 1) * ROW + 6 : 0);
    graph.setNode(`box ${index}`, { lines, width: characters * CHARACTER + 2 * PADDING, height });
    if (box.branch !== null) graph.setParent(`box ${index}`, `branch ${box.branch}`);
  });
  for (const { source, target, is_control } of arrows) graph.setEdge(`box ${source}`, `box ${target}`, { is_control });
  layout(graph);
  return graph;
}

function drawBox(box, { x, y, width, height, lines }, sources) {
  const tone = box.kind === "library" ? "library" : (DEVICES[box.device]?.tone ?? "neutral");
  const isCard = lines.length > 1;
  const rx = ["input", "output"].includes(box.kind) ? HEAD / 2 : 6;
  const texts = lines.flatMap(([left, right], row) => {
    const middle = row ? HEAD + 3 + (row - 0.5) * ROW : HEAD / 2;
    return [
      element("text", { x: PADDING, y: middle, class: row ? "operator" : "heading" }, left),
      element("text", { x: width - PADDING, y: middle, class: row || !isCard ? "type" : "place" }, right),
    ];
  });
  const group = element(
    "g",
    { class: `box ${box.kind}-box ${tone}`, transform: `translate(${x - width / 2} ${y - height / 2})` },
    element("title", {}, tooltip(box)),
    element("rect", { class: "fill", width, height, rx }),
    ...(isCard ? [element("path", { class: "body", d: `M0 ${HEAD}H${width}V${height - 6}q0 6 -6 6H6q-6 0 -6 -6z` })] : []),
    element("rect", { class: "outline", width, height, rx }),
    ...texts,
  );
  if (box.function) {
    const language = box.kernels.length ? "opencl" : "llvm";
    const query = new URLSearchParams({ function: box.kernels[0] ?? box.function });
    Object.assign(group.dataset, { language, code: `${sources[language]}?${query}` });
    Object.assign(group, { tabIndex: 0, role: "link", ariaLabel: `${box.title}: show its code` });
  }
  return group;
}

/** A curve that leaves and arrives along dagre's route, and rounds the corners between. */
function drawArrow({ points, is_control }) {
  const at = ({ x, y }) => `${x} ${y}`;
  const halfway = (a, b) => ({ x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 });
  const corners = points.slice(1, -1).map((point, index) => {
    return `L${at(halfway(points[index], point))}Q${at(point)} ${at(halfway(point, points[index + 2]))}`;
  });
  const d = `M${at(points[0])}${corners.join("")}L${at(points.at(-1))}`;
  return element("path", { d, class: is_control ? "arrow control" : "arrow", "marker-end": "url(#arrowhead)" });
}

function drawBranch({ title }, { x, y, width, height }) {
  return element(
    "g",
    { class: "branch", transform: `translate(${x - width / 2} ${y - height / 2})` },
    element("rect", { width, height, rx: 10 }),
    element("text", { x: 8, y: 10 }, title),
  );
}

export function drawGraph(svg) {
  const diagram = JSON.parse(svg.dataset.graph);
  const sources = JSON.parse(svg.dataset.sources);
  const graph = arrange(diagram);
  const head = { id: "arrowhead", viewBox: "0 0 8 8", refX: 7, refY: 4, markerWidth: 5, markerHeight: 5 };
  const scene = element(
    "g",
    {},
    ...diagram.branches.map((branch, index) => drawBranch(branch, graph.node(`branch ${index}`))),
    ...graph.edges().map((edge) => drawArrow(graph.edge(edge))),
    ...diagram.boxes.map((box, index) => drawBox(box, graph.node(`box ${index}`), sources)),
  );
  svg.replaceChildren(element("marker", { ...head, orient: "auto" }, element("path", { d: "M0 0L8 4L0 8z" })), scene);
  new Viewport(svg, scene, graph.graph(), graph.node("box 0"));
}
