import { probeButton } from '../actions/circuits.js';
import { get } from '../lib/api.js';
import { secondsSince } from '../lib/clock.js';
import { h } from '../lib/dom.js';
import { duration, number, plural } from '../lib/format.js';
import { itemLink } from '../lib/route.js';
import { pager, search, segments } from '../ui/controls.js';
import { ago, badge, count, empty, heading, lasting, link, none, toneOf } from '../ui/parts.js';
import { buttons, table } from '../ui/table.js';
import { strip } from '../ui/timeline.js';

const PAGE = 50;

// A circuit's "since" runs on through its probes and holds.
export const circuitState = (c) =>
  [badge(c.held_open ? 'held_open' : c.state), ' ', lasting(c.since, c.held_open || c.state === 'half_open' ? 'open for' : 'for')];

// nextProbe is a headline and a line under it.
export function nextProbe({ probe, next_probe_at }) {
  const passed = `${probe.passed} of ${probe.needed} passed`;
  const wait = Math.ceil(-secondsSince(next_probe_at));
  switch (probe.status) {
    case 'none': return [none, ''];
    case 'held': return ['On hold', 'until an operator asks'];
    case 'running': return ['Running', passed];
    case 'due': return ['Due', ['waits for a message', probe.passed > 0 && `; ${passed}`]];
    default: return [wait > 0 ? `in ${duration(wait)}` : 'Due', `${plural(probe.needed, 'probe')} must pass`];
  }
}

export default {
  title: 'Circuits',
  load: ({ query: { search, state, cursor } }) => get('/circuits', { search, state, cursor, limit: PAGE }),

  view({ circuits, counts, total, next }, { query }) {
    return [
      heading({ title: 'Circuits', summary: 'An open circuit keeps messages back from a failing dependency, and spends none of their attempts.' }),
      h('section.panel',
        h('header.toolbar', search('search', 'Search by key'), segments('state', [
          ['', 'All', counts.open + counts.half_open + counts.closed],
          ['open', 'Open', counts.open], ['half_open', 'Half-open', counts.half_open], ['closed', 'Closed', counts.closed],
        ])),
        circuits.length ? circuitTable(circuits)
          : query.search || query.state || query.cursor ? empty('search', 'No circuits match', 'A key of a keyed breaker is listed only if it has failed lately.')
            : empty('circuits', 'No circuits', 'Give a group a ', h('code', 'circuit_breaker'), '. With ', h('code', 'key_by'), ', a key appears once it fails.'),
        (next || query.cursor) && pager(`${number(circuits.length)} of ${plural(total, 'circuit')}`, next)),
    ];
  },
};

export function circuitTable(circuits) {
  return table([
    { label: 'Circuit', kind: 'main', cell: (c) => [link(itemLink('circuits', c.key), c.key), c.replica && h('p.note', `on ${c.replica}`)] },
    { label: 'State', kind: 'main nowrap', cell: (c) => [circuitState(c), c.timeline.length > 0 && strip(c)] },
    { label: 'Failures', kind: 'num', cell: (c) => count(c.failure_count) },
    { label: 'Last failure', kind: 'wide', cell: (c) => [ago(c.last_failure_at), h('p.note.clamp.mono', c.last_error)] },
    {
      label: 'Next probe', kind: 'nowrap half',
      cell(c) {
        const [headline, detail] = nextProbe(c);
        return [h('strong', headline), h('p.note', detail)];
      },
    },
    buttons((c) => c.state === 'open' && probeButton(c.key)),
  ], circuits, { key: (c) => c.key, tone: (c) => c.state !== 'closed' && `trouble ${toneOf(c.state)}`, name: 'circuits' });
}
