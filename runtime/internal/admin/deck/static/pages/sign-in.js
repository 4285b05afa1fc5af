import { keepToken } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { live, refresh } from '../lib/live.js';
import { notice } from '../ui/parts.js';

function submit(event) {
  event.preventDefault();
  keepToken(event.target.querySelector('input').value.trim());
  refresh();
}

// The field has no name, so no submission of the form could put the token in a URL.
export function signIn() {
  const problem = live.lost ? 'Weir did not answer. Try again.' : live.signIn.error;
  return h('main.sign-in', h('form.panel', { onsubmit: submit },
    h('img', { src: 'icon.svg', alt: '' }),
    h('h1', 'Sign in to Weir'),
    h('label.field', h('span', 'Token'), h('input', { type: 'password', required: true, autofocus: true, autocomplete: 'current-password' })),
    problem && notice('bad', 'warning', problem),
    h('button.button.primary', 'Sign in'),
    h('p.note', 'Use one of ', h('code', 'admin.tokens'), '. It is kept until you close this tab.')));
}
