// Light or dark. Every page loads this as a classic script in its head, so the choice holds before the first paint.

{
  const KEY = "lowerlab.theme";
  const { dataset } = document.documentElement;

  const recall = () => {
    try {
      dataset.theme = JSON.parse(localStorage.getItem(KEY)) ?? "";
    } catch {
      // The browser forbids storage, so the page follows the system.
    }
  };

  recall();
  window.addEventListener("storage", ({ key }) => key === KEY && recall()); // chosen in another tab
  window.addEventListener("pageshow", recall); // or on a page that Back has just left

  document.addEventListener("click", ({ target }) => {
    if (!target.closest?.("#theme")) return;
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const wanted = (dataset.theme || system) === "dark" ? "light" : "dark";
    dataset.theme = wanted === system ? "" : wanted;
    try {
      localStorage.setItem(KEY, JSON.stringify(dataset.theme));
    } catch {
      // The choice then lasts as long as the page.
    }
  });
}
