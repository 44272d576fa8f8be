// The browser places the boxes, so the lines between them are drawn whenever it has done so.
function linesOf(map) {
  const boxes = all(".box", map);
  return all(".line", map).map((line) => [line, ...line.dataset.ends.split(" ").map((index) => boxes[index])]);
}

const drawing = new ResizeObserver((changes) => {
  const middle = (box) => box.offsetTop + box.offsetHeight / 2;
  // Everything is measured before anything is drawn, or each line would cost a layout of the page.
  const paths = changes.flatMap(({ target }) => linesOf(target)).map(([line, start, end]) => {
    const [x1, y1, x2, y2] = [start.offsetLeft + start.offsetWidth, middle(start), end.offsetLeft, middle(end)];
    return [line, `M${x1} ${y1}C${(x1 + x2) / 2} ${y1} ${(x1 + x2) / 2} ${y2} ${x2} ${y2}`];
  });
  for (const [line, path] of paths) line.setAttribute("d", path);
});

// Pointing at a box, or tabbing to it, fades all but its own lines and neighbours.
function highlight(map, box) {
  const near = new Set(linesOf(map).filter((parts) => parts.includes(box)).flat());
  for (const part of all(".line, .box", map)) part.classList.toggle("faded", Boolean(box) && !near.has(part));
}

for (const map of all(".map")) {
  drawing.observe(map);
  map.addEventListener("pointerover", (event) => highlight(map, event.target.closest(".box")));
  map.addEventListener("focusin", (event) => highlight(map, event.target));
  for (const leaving of ["pointerleave", "focusout"]) map.addEventListener(leaving, () => highlight(map, null));
}
