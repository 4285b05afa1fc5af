import { explain, get, path, post } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { plural } from '../lib/format.js';
import { refresh } from '../lib/live.js';
import { action } from '../ui/controls.js';
import { ask } from '../ui/dialog.js';
import { icon } from '../ui/icons.js';
import { ago, errorText, notice } from '../ui/parts.js';
import { toast } from '../ui/toast.js';

const CLOSE_ADVICE = 'Verify that the dependency, credentials, DNS, schema or handler bug is fixed, or protection turns into a retry storm. A probe finds out safely.';

export const probeButton = (key) => action([icon('probe'), 'Probe now'], () => probeNow(key), { kind: 'primary' });

const probe = (key, reason) => post(path`/circuits/${key}/probe`, { reason }).then(() => `Probing ${key}. It closes if the probe succeeds.`);

// A probe is safe and needs no confirmation, unless it would undo another operator's hold.
async function probeNow(key) {
  try {
    const circuit = await get(path`/circuits/${key}`);
    if (circuit.held_open) endHold(circuit);
    else toast(await probe(key));
  } catch (error) {
    toast(explain(error), 'bad');
  }
  refresh();
}

function endHold({ key, history }) {
  const hold = history.find((a) => a.action === 'open');
  ask({
    title: `End the hold on ${key}?`,
    body: () => [
      hold && h('blockquote', `Held open by ${hold.who}, `, ago(hold.at), hold.reason && `: ${hold.reason}`),
      h('p', 'A probe ends the hold. If it succeeds the circuit closes, and if not, probes go on as scheduled.'),
    ],
    reason: 'optional',
    confirm: () => 'Probe now',
    run: (reason) => probe(key, reason),
  });
}

export function holdOpen(key) {
  ask({
    title: `Hold ${key} open?`,
    body: () => h('p', 'No message passes and no probe is sent, on any replica, until an operator probes or closes it. Messages wait, and spend no attempts.'),
    reason: 'optional',
    confirm: () => 'Hold open',
    run: (reason) => post(path`/circuits/${key}/open`, { reason }).then(() => `${key} is held open.`),
  });
}

export function forceClose(key) {
  let circuit;
  ask({
    title: `Force ${key} closed?`,
    kind: 'danger',
    prepare: async () => (circuit = await get(path`/circuits/${key}`)),
    body: () => [
      h('p.lead', 'This releases ', circuit.message_key && 'up to ', h('strong', plural(circuit.backlog, 'message')),
        circuit.groups.length > 0 && ` of ${circuit.groups.join(', ')}`, ', without a probe.'),
      circuit.last_error && h('div.field', h('span', 'Last error ', h('span.faint', ago(circuit.last_failure_at))), errorText(circuit.last_error)),
      notice('warn', 'warning', h('strong', 'A growing queue is no reason to close a circuit. '), CLOSE_ADVICE),
    ],
    reason: 'required',
    instead: { label: 'Probe instead', run: () => probeNow(key) },
    confirm: () => 'Force close',
    run: (reason) => post(path`/circuits/${key}/close`, { reason }).then(() => `${key} is closed.`),
  });
}
