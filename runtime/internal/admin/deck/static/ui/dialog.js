import { explain } from '../lib/api.js';
import { h, render } from '../lib/dom.js';
import { refresh } from '../lib/live.js';
import { onRedraw, redraw } from '../lib/screen.js';
import { notice } from './parts.js';
import { toast } from './toast.js';

const MAX_REASON = 500;
const element = document.getElementById('dialog');
let current;

// ask opens a dialog, and runs its action if the operator confirms. Its options are:
//
//   title, wide
//   kind          "danger" for what cannot be undone
//   prepare       fetches what must be seen first; nothing can be confirmed until it has
//   body, confirm give the content and the button's label, at every redraw
//   ready         whether it can be confirmed as it stands
//   reason        "optional" or "required"
//   instead       {label, run}: a safer action, offered beside this one
//   stoppable     whether closing the dialog stops run
//   run           acts, and returns what to report; it and prepare get a signal that closing the dialog aborts
export function ask(options) {
  const dialog = { ready: () => true, ...options, typed: '', preparing: Boolean(options.prepare), closing: new AbortController() };
  render(element, null);
  current = dialog;
  paint();
  element.showModal();
  options.prepare?.(dialog.closing.signal)
    .then(() => (dialog.preparing = false), (error) => (dialog.error = `This could not be checked first: ${error.message}`))
    .finally(redraw);
}

element.onclose = () => {
  if (element.open) return; // the event comes late, and another dialog has opened since
  current.closing.abort();
  current = null;
  render(element, null);
};

const canConfirm = (d) => !d.preparing && !d.running && d.ready() && (d.reason !== 'required' || d.typed.trim() !== '');

async function submit(event) {
  event.preventDefault();
  const dialog = current;
  if (!canConfirm(dialog)) return;
  Object.assign(dialog, { running: true, error: '' });
  redraw();
  try {
    toast(await dialog.run(dialog.typed.trim(), dialog.closing.signal));
    if (current === dialog) element.close();
  } catch (error) {
    if (current === dialog) dialog.error = explain(error);
    else if (error.name !== 'AbortError') toast(explain(error), 'bad');
  }
  dialog.running = false;
  redraw();
  refresh();
}

// The Enter that opened a dialog must not go on to confirm it.
function ignoreHeldEnter(event) {
  if (event.key === 'Enter' && event.repeat && !event.target.matches('textarea')) event.preventDefault();
}

function paint() {
  const d = current;
  if (!d) return;
  render(element, h('form', { onsubmit: submit, onkeydown: ignoreHeldEnter, oninput: redraw, class: d.wide && 'wide' },
    h('h2', { id: 'dialog-title' }, d.title),
    h('div.content',
      d.preparing ? !d.error && h('p.faint', 'Checking…') : d.body(),
      d.reason && h('label.field', h('span', 'Reason ', h('span.faint', `${d.reason}, kept in the history`)),
        h('input', { name: 'reason', maxlength: MAX_REASON, autocomplete: 'off', oninput: ({ target }) => (d.typed = target.value) })),
      d.error && notice('bad', 'warning', d.error)),
    h('footer.actions',
      h('button.button', { type: 'button', onclick: () => element.close() }, d.run && (!d.running || d.stoppable) ? 'Cancel' : 'Close'),
      d.instead && !d.running && h('button.button.primary', { type: 'button', onclick: () => (element.close(), d.instead.run()) }, d.instead.label),
      d.run && h('button.button', { type: 'submit', class: d.kind ?? 'primary', 'aria-disabled': !canConfirm(d) }, d.running ? 'Working…' : d.confirm()))));
}

onRedraw(paint);
