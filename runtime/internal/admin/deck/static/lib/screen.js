// Whoever changes what is on show calls redraw. The whole screen is then described again, once.

const painters = [];
let due = false;

export const onRedraw = (paint) => painters.push(paint);

export function redraw() {
  if (due) return;
  due = true;
  queueMicrotask(() => {
    due = false;
    for (const paint of painters) paint();
  });
}
