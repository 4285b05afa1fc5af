import { h } from '../lib/dom.js';
import { number } from '../lib/format.js';
import { live, whyNot } from '../lib/live.js';
import { refine, refined } from '../lib/route.js';
import { icon } from './icons.js';
import { toast } from './toast.js';

// A button that is off can still be reached and pressed, and then says why it is off.
export function button(label, onclick, { kind, off } = {}) {
  return h('button.button', {
    type: 'button', class: kind, title: off || null, 'aria-disabled': Boolean(off), onclick: off ? () => toast(off, 'quiet') : () => onclick(),
  }, label);
}

// action is a button that changes something, and so needs an operator who is in contact.
export const action = (label, onclick, { kind, off } = {}) => button(label, onclick, { kind, off: whyNot() || off });

const typing = new Map();

// search is a box that keeps the URL's parameter of that name.
export function search(name, label, placeholder = label) {
  const { section, query } = live.route;
  const oninput = ({ target }) => {
    clearTimeout(typing.get(name));
    typing.set(name, setTimeout(() => live.route.section === section && !live.route.id && refine({ [name]: target.value.trim() }), 250));
  };
  return h('label.search', icon('search'), h('input', {
    type: 'search', name, placeholder, 'aria-label': label, value: query[name], oninput, autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false',
  }));
}

// segments are links that set one parameter of the URL. Each choice is [value, label, count].
export function segments(name, choices) {
  return h('div.segments', choices.map(([value, label, n]) =>
    h('a', { href: refined({ [name]: value }), 'aria-current': (live.route.query[name] ?? '') === value }, label, h('span.faint', number(n)))));
}

// chip shows a filter that is in force, and lifts it.
export function chip(name, label) {
  const value = live.route.query[name];
  return value && h('a.chip', { href: refined({ [name]: '' }), title: 'Remove this filter' }, h('span.faint', label), h('span.clip', value), icon('cross'));
}

const earlier = new Map(); // the cursor of the page before each one, as far as this tab has come

export function pager(summary, next) {
  const cursor = live.route.query.cursor ?? '';
  const step = (label, to, onclick) => h('a.button', { href: refined({ cursor: to }), onclick }, label);
  return h('footer.pager', h('span', summary), h('div.actions',
    cursor && step('First', ''),
    earlier.get(cursor) && step('Previous', earlier.get(cursor)),
    next && step('Next', next, () => {
      earlier.set(next, cursor);
      scrollTo(0, 0);
    })));
}
