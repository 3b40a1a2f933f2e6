// Finds the boxes of a diagram by a part of a name.

import { choose } from "./follow.js";
import { find } from "./page.js";

const namesOf = ({ nodes, variable, name, constants }) => [...nodes, variable, name, ...constants.map((each) => each.split(":")[0])];

/** One for each box that has the text. A whole name comes first, since it may be a part of many others. */
function matches(boxes, text) {
  const among = (fits) =>
    boxes.flatMap((box, index) => {
      const isWanted = (name) => fits(name.toLowerCase());
      const operation = box.operations.find((each) => namesOf(each).some(isWanted));
      if (!operation && !isWanted(box.title)) return [];
      const { nodes, lines } = operation ?? box.operations[0];
      return [{ index, key: nodes.find(isWanted) ?? nodes[0] ?? lines[0] }];
    });
  const whole = among((name) => name === text);
  const taken = new Set(whole.map((each) => each.index));
  return [...whole, ...among((name) => name.includes(text)).filter((each) => !taken.has(each.index))];
}

/** `show` is given the index of each box that is found, or null. */
export function offerSearch(boxes, show) {
  const [field, count] = [find("#graph-search"), find("#graph-found")];
  let [found, position, isFollowed] = [[], 0, false];
  const goTo = (wanted) => {
    position = (wanted + found.length) % found.length;
    count.textContent = found.length ? `${position + 1} of ${found.length}` : field.value.trim() && "None";
    show(found[position]?.index ?? null);
  };
  const search = () => {
    const text = field.value.trim().toLowerCase();
    [found, isFollowed] = [text ? matches(boxes, text) : [], false];
    goTo(0);
  };
  field.addEventListener("input", search);
  field.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.ctrlKey || event.metaKey || !found.length) return;
    if (isFollowed) goTo(position + (event.shiftKey ? -1 : 1));
    isFollowed = true;
    if (found[position].key !== undefined) choose(found[position].key);
  });
  if (field.value) search(); // it was typed while the drawing code was loading
}
