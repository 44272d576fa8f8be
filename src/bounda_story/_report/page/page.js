const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const fold = (text) => text.normalize("NFKC").toLowerCase();
const { anchors, selections } = JSON.parse(document.querySelector("footer").dataset.links);
const [search, expand, banner] = ["search", "expand", "selection"].map(byId);
const tools = document.querySelector(".tools");
const MOST_OPENED_AT_ONCE = 3;
const NOUNS = { story: ["story", "stories"], race: ["race", "races"], error: ["other failure", "other failures"], mutant: ["mutant", "mutants"] };

// A search also finds an entry by the feature and the rule that it is under.
function textOf(element) {
  const parts = all("summary, .body > :not(.id, .replay)", element);
  for (let group = element.closest(".group"); group; group = group.parentElement.closest(".group")) {
    const heading = group.firstElementChild;
    if (heading.matches(".heading")) parts.push(...all("bdi, h4, .prose", heading));
  }
  const afterTheLink = [...element.querySelector(".id").childNodes].slice(1);
  return fold([...parts, ...afterTheLink].map((part) => part.textContent).join(" "));
}

const entries = all(".entry").map((element) => ({ element, ...element.dataset }));
const mutants = all(".mutant").map((element) => ({ element, kind: "mutant", text: fold(element.textContent) }));
let outcome = "all";
// The ids of the entries that a link chose, and that link, which is where "Back" returns to.
let chosen = null;
let origin = null;

const shown = (items) => items.filter(({ element }) => !element.hidden);

function count(filtered) {
  const parts = Object.entries(NOUNS).flatMap(([kind, [one, many]]) => {
    const items = [...entries, ...(search.value.trim() ? mutants : [])].filter((item) => item.kind === kind);
    const part = filtered ? `${shown(items).length.toLocaleString("en")} of ` : "";
    return items.length ? [`${part}${items.length.toLocaleString("en")} ${items.length === 1 ? one : many}`] : [];
  });
  byId("count").textContent = parts.join(", ");
}

function labelExpand() {
  const visible = shown(entries);
  expand.textContent = visible.length && visible.every(({ element }) => element.open) ? "Collapse all" : "Expand all";
}

function filter() {
  const words = fold(search.value).split(/\s+/).filter(Boolean);
  const matches = (item) => words.every((word) => (item.text ??= textOf(item.element)).includes(word));
  for (const entry of entries) {
    const wanted = ["all", entry.outcome].includes(outcome) && (!chosen || chosen.has(entry.element.id));
    entry.element.hidden = !(wanted && matches(entry));
  }
  for (const mutant of mutants) mutant.element.hidden = !matches(mutant);
  for (const group of all(".group")) group.hidden = !group.querySelector(".entry:not([hidden])");
  for (const part of all(".mutants")) {
    part.hidden = !part.querySelector(".mutant:not([hidden])");
    part.open ||= words.length > 0 && !part.hidden;
  }
  for (const button of all("[data-filter]")) button.setAttribute("aria-pressed", button.dataset.filter === outcome);
  banner.hidden = !chosen;
  byId("no-match").hidden = !entries.length || shown(entries).length > 0 || chosen?.size === 0;
  count(words.length > 0 || outcome !== "all" || chosen);
  labelExpand();
}

function clearFilters() {
  [search.value, outcome, chosen] = ["", "all", null];
  filter();
}

// The results start under the toolbar, which may be a long way above where the reader is.
function showResults() {
  const top = document.querySelector("main").getBoundingClientRect().top - tools.offsetHeight;
  if (top < 0 || top > innerHeight / 2) scrollBy(0, top);
}

function select([caption, numbers]) {
  [search.value, outcome, chosen] = ["", "all", new Set(numbers.map((number) => anchors[number]))];
  banner.firstChild.textContent = chosen.size ? `Stories ${caption}` : `There are no passing stories ${caption}`;
  if (chosen.size <= MOST_OPENED_AT_ONCE) for (const id of chosen) byId(id).open = true;
  filter();
  banner.focus({ preventScroll: true });
  showResults();
}

// The address says what is shown, so that it can be shared and the browser's Back button works.
function follow() {
  const id = location.hash.slice(1);
  if (Object.hasOwn(selections, id)) return select(selections[id]);
  const target = byId(id);
  if (chosen || target?.closest("[hidden]")) clearFilters();
  if (!target) return;
  if (target.matches(".entry")) target.open = true;
  target.scrollIntoView();
  (target.matches(".entry") ? target.firstElementChild : target).focus({ preventScroll: true });
}

function returnToOrigin() {
  origin?.closest("details")?.setAttribute("open", "");
  origin?.scrollIntoView({ block: "center" });
  (origin ?? search).focus({ preventScroll: true });
  origin = null;
}

function leaveSelection() {
  history.pushState(null, "", location.pathname + location.search);
  clearFilters();
  returnToOrigin();
}

function copy(button) {
  // The Clipboard API is missing on a page that a CI server serves over plain HTTP.
  getSelection().selectAllChildren(button.closest(".body").querySelector("pre"));
  button.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C to copy";
  button.addEventListener("blur", () => (button.textContent = "Copy the story"), { once: true });
}

search.addEventListener("input", () => {
  filter();
  showResults();
});
document.addEventListener("click", (event) => {
  const target = event.target.closest("a, button");
  if (!target) return;
  if (target.dataset.filter) {
    outcome = target.dataset.filter;
    filter();
    showResults();
  } else if (target === expand) {
    const visible = shown(entries);
    const open = !visible.every(({ element }) => element.open);
    for (const { element } of visible) element.open = open;
    labelExpand();
  } else if (target.matches(".copy")) {
    copy(target);
  } else if (target.id === "leave") {
    leaveSelection();
  } else if (target.hash && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    origin = Object.hasOwn(selections, target.hash.slice(1)) ? target : null;
    // Unlike pushState, this also moves `:target`. It does nothing if the address is the same.
    if (location.hash === target.hash) follow();
    else location.hash = target.hash;
  }
});
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== search && !(event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    search.focus({ preventScroll: true });
  } else if (event.key === "Escape" && chosen && !(event.target === search && search.value)) {
    leaveSelection();
  }
});
addEventListener("hashchange", () => {
  const wentBack = chosen && origin && !Object.hasOwn(selections, location.hash.slice(1));
  follow();
  // After the browser has put back its own idea of the scroll position.
  if (wentBack) requestAnimationFrame(returnToOrigin);
});

// "Expand all" toggles every entry, and the label is worked out once for all of them.
let labelling = 0;
document.addEventListener("toggle", () => {
  cancelAnimationFrame(labelling);
  labelling = requestAnimationFrame(labelExpand);
}, true);

// What the keyboard or a link goes to must not end up under the toolbar, whose height depends on the window.
const clearTheToolbar = () => (document.documentElement.style.scrollPaddingTop = `${tools.offsetHeight + 8}px`);
new ResizeObserver(clearTheToolbar).observe(tools);
filter();
// Any sooner, and the browser's own jump to the address would take the focus away again.
addEventListener("load", () => {
  clearTheToolbar();
  follow();
});
