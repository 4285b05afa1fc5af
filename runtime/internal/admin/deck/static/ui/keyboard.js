import { h } from '../lib/dom.js';
import { ask } from './dialog.js';
import { facts } from './parts.js';

const shortcuts = [
  [['1', '2', '3', '4', '5'], 'Go to a page', (key) => document.querySelectorAll('nav a')[key - 1]?.click()],
  [['/'], 'Search', () => document.querySelector('main input[type=search]')?.focus()],
  [['j', 'k'], 'Next or previous row; Enter opens it', (key) => step(key === 'j' ? 1 : -1)],
  [['x'], 'Select the row', () => document.activeElement.closest('tr')?.querySelector('[type=checkbox]')?.click()],
  [['?'], 'Show these keys', showShortcuts],
];

function step(by) {
  const rows = [...document.querySelectorAll('main tbody tr')].filter((row) => row.querySelector('a'));
  const at = rows.indexOf(document.activeElement.closest('tr'));
  rows[at < 0 ? 0 : at + by]?.querySelector('a').focus();
}

export function showShortcuts() {
  ask({ title: 'Keyboard', body: () => facts(...shortcuts.map(([keys, what]) => [keys.map((key) => h('kbd', key)), what])) });
}

export function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector('dialog[open]')) return;
  if (event.target.matches('input:not([type=checkbox]), textarea, select')) {
    if (event.key !== 'Escape') return;
    event.preventDefault(); // which would empty a search box
    event.target.blur();
    return;
  }
  const run = shortcuts.find(([keys]) => keys.includes(event.key))?.[2];
  if (!run) return;
  event.preventDefault();
  run(event.key);
}
