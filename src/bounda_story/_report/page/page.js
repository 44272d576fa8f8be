const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const fold = (text) => text.normalize("NFKC").toLowerCase();
const { anchors, selections } = JSON.parse(document.querySelector("footer").dataset.links);
const [search, expand, banner, gone] = ["search", "expand", "selection", "gone"].map(byId);
const tools = document.querySelector(".tools");
const MOST_OPENED_AT_ONCE = 3;
const NOUNS = { story: ["story", "stories"], race: ["race", "races"], simulation: ["simulation", "simulations"], error: ["other failure", "other failures"], mutant: ["mutant", "mutants"] };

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
// The ids of the entries that a link chose, and the view that "Back (Esc)" returns to.
let chosen = null;
let origin = null;
// The address that is shown. Each step of the browser's history has a key, under which its view is kept on leaving.
let here = null;
const views = new Map();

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

function reveal(target) {
  const entry = target.closest(".entry");
  if (entry) entry.open = true;
  // First, since there is no room kept for the toolbar while the focus is in it.
  (target === entry ? entry.firstElementChild : target).focus({ preventScroll: true });
  target.scrollIntoView();
}

function arrive() {
  if (history.state === null) history.replaceState(Math.random(), "");
  here = { hash: location.hash, key: history.state };
  // On a reload, the browser would go back to where the target was while other stories were open.
  history.scrollRestoration = location.hash ? "manual" : "auto";
  gone.hidden = true;
}

// The address says what is shown, so that it can be shared and the browser's Back button works.
function follow() {
  arrive();
  const id = location.hash.slice(1);
  if (Object.hasOwn(selections, id)) return select(selections[id]);
  // A test that no longer has that one of its stories is still worth showing.
  const target = byId(id) ?? byId(id.split(".")[0]);
  if (chosen || target?.closest("[hidden]")) clearFilters();
  gone.hidden = Boolean(target) || !id;
  if (id) reveal(target ?? gone);
}

function keepView(link) {
  const view = { words: search.value, outcome, link, top: scrollY };
  views.set(here?.key, view);
  return view;
}

function restore(view) {
  search.value = view.words;
  outcome = view.outcome;
  filter();
  const { link } = view;
  if (!link) return;
  link.closest("details")?.setAttribute("open", "");
  link.focus({ preventScroll: true });
  if (tools.contains(link)) scrollTo(0, view.top);
  else link.scrollIntoView({ block: "center" });
}

function go(link) {
  const view = keepView(link);
  origin = Object.hasOwn(selections, link.hash.slice(1)) ? view : null;
  // Unlike pushState, this also moves `:target`. It does nothing if the address is the same.
  location.hash = link.hash;
  // `hashchange` comes later, and would take the focus from wherever the next keys have moved it.
  follow();
}

function leaveSelection() {
  keepView(null);
  history.pushState(null, "", location.pathname + location.search);
  follow();
  if (origin) restore(origin);
  else search.focus({ preventScroll: true });
}

function copy(button) {
  // The Clipboard API is missing on a page that a CI server serves over plain HTTP.
  getSelection().selectAllChildren(button.closest(".body, .suggestion").querySelector("pre"));
  button.dataset.label ??= button.textContent;
  button.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C to copy";
  button.addEventListener("blur", () => (button.textContent = button.dataset.label), { once: true });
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
    go(target);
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
  if (!here || location.hash === here.hash) return;
  keepView(null);
  follow();
  const view = views.get(here.key);
  if (!view) return;
  restore(view);
  // Again after the browser has put back its own idea of the scroll position, unless the reader has moved on.
  requestAnimationFrame(() => document.activeElement === view.link && restore({ ...view, words: search.value, outcome }));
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
