// The search box, the menu on a phone, and a Copy button for each example. The pages read well without any of it.

const query = document.getElementById("query");
const found = document.getElementById("found");
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
let index; // MkDocs' search worker, once somebody has typed something

function openIndex() {
  const worker = new Worker(new URL("search/worker.js", import.meta.url));
  worker.postMessage({ init: true });
  return new Promise((resolve) => {
    worker.onmessage = ({ data }) => (data.results ? show(data.results) : data.allowSearch && resolve(worker));
  });
}

function show(results) {
  found.replaceChildren(element("h1", { textContent: results.length ? "Search results" : "Nothing was found" }));
  for (const { title, summary, location } of results.slice(0, 20)) {
    const heading = found.appendChild(element("h3"));
    heading.append(element("a", { href: new URL(location, import.meta.url), textContent: title }));
    found.append(element("p", { textContent: `${summary}…` }));
  }
}

query.addEventListener("input", async () => {
  const words = query.value.match(/[a-z0-9]+/gi); // to the index, `--check` and `error:` would be operators
  found.hidden = !words;
  if (words) (await (index ??= openIndex())).postMessage({ query: words.join(" ") });
  window.scrollTo(0, 0);
});
found.addEventListener("click", ({ target }) => (found.hidden = target.matches("a"))); // it may lead to this page

document.getElementById("show-menu").addEventListener("click", ({ target }) => {
  target.ariaExpanded = target.ariaExpanded === "false";
});

for (const picture of document.querySelectorAll("article img")) picture.onclick = () => location.assign(picture.src);
for (const scrolling of document.querySelectorAll("pre, table")) scrolling.tabIndex = 0;
for (const example of navigator.clipboard ? document.querySelectorAll(".codehilite") : []) {
  const button = example.appendChild(element("button", { className: "button small", textContent: "Copy" }));
  button.onclick = () => navigator.clipboard.writeText(example.querySelector("code").textContent);
}
