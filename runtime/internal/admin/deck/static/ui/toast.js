import { h, render } from '../lib/dom.js';
import { icon } from './icons.js';

const symbols = { good: 'check', bad: 'warning', quiet: 'eye' };
const show = (content) => render(document.getElementById('toasts'), content);
let timer;

// toast reports an action's result. A failure stays until it is dismissed.
export function toast(text, tone = 'good') {
  clearTimeout(timer);
  show(h('div.toast', { class: tone }, icon(symbols[tone]), h('span', text),
    h('button.bare', { 'aria-label': 'Dismiss', onclick: () => show(null) }, icon('cross'))));
  if (tone !== 'bad') timer = setTimeout(show, 6000);
}
