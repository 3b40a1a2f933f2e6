// Marks the code that came from some source lines. The playground and the read-only viewer share it.

export const originOf = (element) => JSON.parse(element.dataset.origin);

/** `wanted` is a source line, a list of them, or null for none. Returns what was marked. */
export function markFollowed(wanted, root = document) {
  const lines = [wanted ?? []].flat();
  const elements = [...root.querySelectorAll(lines.length ? "[data-origin]" : ".followed")];
  return elements.filter((element) =>
    element.classList.toggle("followed", originOf(element).some((line) => lines.includes(line))),
  );
}
