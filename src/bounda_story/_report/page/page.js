const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const entries = all(".entry").map((element) => ({ element, text: element.textContent.toLowerCase() }));
const search = document.getElementById("search");
const expand = document.getElementById("expand");
let outcome = "all";

function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  for (const { element, text } of entries) {
    element.hidden = !(["all", element.dataset.outcome].includes(outcome) && words.every((word) => text.includes(word)));
  }
  for (const group of all(".group")) group.hidden = !group.querySelector(".entry:not([hidden])");
  document.getElementById("no-match").hidden = !entries.length || entries.some(({ element }) => !element.hidden);
}

search.addEventListener("input", filter);
for (const button of all("[data-filter]")) {
  button.addEventListener("click", () => {
    outcome = button.dataset.filter;
    for (const other of all("[data-filter]")) other.setAttribute("aria-pressed", other === button);
    filter();
  });
}
expand.addEventListener("click", () => {
  const open = expand.textContent === "Expand all";
  for (const { element } of entries) element.open = open;
  expand.textContent = open ? "Collapse all" : "Expand all";
});

// Pointing at a box of the map fades all but its own lines and neighbours.
for (const map of all("svg")) {
  const focus = (id) => {
    const near = new Set([id]);
    for (const line of all(".line", map)) {
      const ends = line.dataset.ends.split(" ");
      if (ends.includes(id)) ends.forEach((end) => near.add(end));
      line.classList.toggle("faded", id !== undefined && !ends.includes(id));
    }
    for (const box of all(".box", map)) box.classList.toggle("faded", id !== undefined && !near.has(box.dataset.id));
  };
  map.addEventListener("pointerover", (event) => focus(event.target.closest(".box")?.dataset.id));
  map.addEventListener("pointerleave", () => focus(undefined));
}
