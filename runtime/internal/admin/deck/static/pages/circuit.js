import { forceClose, holdOpen, probeButton } from '../actions/circuits.js';
import { get, path } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { number } from '../lib/format.js';
import { itemLink, listLink } from '../lib/route.js';
import { action } from '../ui/controls.js';
import { ago, badge, count, errorText, heading, link, notice, nothing, panel, stat, when } from '../ui/parts.js';
import { table } from '../ui/table.js';
import { history, timeline } from '../ui/timeline.js';
import { circuitState, nextProbe } from './circuits.js';

const meanings = {
  closed: 'Messages pass, and failures are counted.',
  open: 'Messages wait, and spend no attempts. A probe that succeeds closes the circuit.',
  half_open: 'Only probes pass. The circuit closes if all succeed, and opens again if one fails.',
};

export default {
  every: 1000,
  load: ({ id }) => get(path`/circuits/${id}`),

  view(c) {
    const closed = c.state === 'closed';
    const [probe, probeDetail] = nextProbe(c);
    return [
      heading({
        parent: [listLink('circuits'), 'Circuits'],
        title: c.key,
        beside: circuitState(c),
        summary: meanings[c.state],
        actions: [
          !closed && probeButton(c.key),
          !c.held_open && action('Hold open…', () => holdOpen(c.key)),
          !closed && action('Force close…', () => forceClose(c.key), { kind: 'risky' }),
        ],
      }),
      c.lone_message && !closed && notice('warn', 'warning', h('strong', `Only ${c.last_message} has failed. `), 'That message may be the cause, and not the dependency.'),
      h('div.stats',
        stat('Next probe', probe, probeDetail || 'none while closed'),
        stat('Failures', number(c.failure_count), c.last_failure_at ? ['last failed ', ago(c.last_failure_at)] : 'none so far'),
        stat(c.message_key ? 'Backlog, all keys' : 'Backlog', number(c.backlog), c.groups.map((name, i) => [i ? ', ' : 'in ', link(itemLink('groups', name), name)])),
        stat('Scope', c.scope === 'fleet' ? 'Fleet' : 'Process', c.replica ? `worst on ${c.replica}` : 'shared by every replica')),
      c.probe.running.length > 0 && panel('Probes under way', table([
        { label: 'Message', kind: 'main', cell: (p) => p.message },
        { label: 'Replica', kind: 'half', cell: (p) => h('code', p.replica) },
        { label: 'Started', cell: (p) => ago(p.since) },
      ], c.probe.running)),
      h('div.columns.uneven', h('div.stack', lastError(c), history(c.history)), timeline(c)),
      c.replicas && panel('On each replica', table([
        { label: 'Replica', kind: 'main', cell: (r) => h('code', r.replica) },
        { label: 'State', cell: (r) => badge(r.state) },
        { label: 'Failures', kind: 'num', cell: (r) => count(r.failure_count) },
      ], c.replicas, { key: (r) => r.replica })),
    ];
  },
};

function lastError(c) {
  return panel('Last error', !c.last_error ? nothing('Nothing has failed.')
    : h('div.padded', errorText(c.last_error), h('p.note', when(c.last_failure_at)), c.last_message && h('p.note', `From ${c.last_message}`)));
}
