// The browser places the boxes, so the lines between them are drawn whenever it has done so.
function linesOf(map) {
  const boxes = all(".box", map);
  return all(".line", map).map((line) => [line, ...line.dataset.ends.split(" ").map((index) => boxes[index])]);
}

function pathBetween(start, end) {
  const middle = (box) => box.offsetTop + box.offsetHeight / 2;
  const [x2, y2] = [end.offsetLeft, middle(end)];
  // How a handler's retries end hangs below it.
  if (end.matches(".retry")) return `M${start.offsetLeft + 8} ${start.offsetTop + start.offsetHeight}V${y2}H${x2}`;
  const [x1, y1] = [start.offsetLeft + start.offsetWidth, middle(start)];
  return `M${x1} ${y1}C${(x1 + x2) / 2} ${y1} ${(x1 + x2) / 2} ${y2} ${x2} ${y2}`;
}

const drawing = new ResizeObserver((changes) => {
  // Everything is measured before anything is drawn, or each line would cost a layout of the page.
  const paths = changes.flatMap(({ target }) => linesOf(target)).map(([line, start, end]) => [line, pathBetween(start, end)]);
  for (const [line, path] of paths) line.setAttribute("d", path);
});

// Pointing at a box, or tabbing to it, fades all but its own lines and neighbours.
function highlight(map, box) {
  const near = new Set(linesOf(map).filter((parts) => parts.includes(box)).flat());
  for (const part of all(".line, .box", map)) part.classList.toggle("faded", Boolean(box) && !near.has(part));
}

// A finger never moves off a box, and Back gives the box the focus, so a tap would leave the map faded for good.
let usesKeyboard = false;
addEventListener("keydown", () => (usesKeyboard = true), true);
addEventListener("pointerdown", () => (usesKeyboard = false), true);

for (const map of all(".map")) {
  drawing.observe(map);
  map.addEventListener("pointerover", (event) => highlight(map, event.pointerType === "touch" ? null : event.target.closest(".box")));
  map.addEventListener("focusin", (event) => usesKeyboard && highlight(map, event.target));
  for (const leaving of ["pointerleave", "focusout"]) map.addEventListener(leaving, () => highlight(map, null));
}
