import { h } from '../lib/dom.js';

// table takes columns of {label, cell, kind, head}. On a phone each row becomes a card, in which the kinds lay the cells
// out: a "main" or "wide" one has a line to itself, the first without its label, and a "half" one shares a line.
export function table(columns, rows, { key = (_, i) => i, tone, name } = {}) {
  return h('table', { class: name },
    h('thead', h('tr', columns.map(({ label, kind, head }) => h('th', { scope: 'col', class: kind }, head ?? label)))),
    h('tbody', rows.map((row, i) => h('tr', { key: key(row, i), class: tone?.(row) },
      columns.map(({ label, kind, cell }) => h('td', { class: kind, 'data-label': label }, cell(row)))))));
}

export const buttons = (cell) => ({ kind: 'buttons', head: h('span.unseen', 'Actions'), cell: (row) => h('div.actions', cell(row)) });
