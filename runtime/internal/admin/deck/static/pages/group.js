import { pauseOrResume } from '../actions/groups.js';
import { get, path, recent } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { number } from '../lib/format.js';
import { listLink } from '../lib/route.js';
import { chart } from '../ui/chart.js';
import { badge, count, facts, heading, lasting, link, none, panel, stat } from '../ui/parts.js';
import { table } from '../ui/table.js';
import { history } from '../ui/timeline.js';
import { circuitTable } from './circuits.js';
import { CHART_AGE, circuitsOf, limitWait, oldest, remedy, shownState } from './groups.js';

const MAX_CIRCUITS = 5;

export default {
  async load({ id }) {
    const [group, charts] = await Promise.all([get(path`/groups/${id}`), recent(CHART_AGE, '/charts', { group: id })]);
    const breaker = group.circuit_breaker;
    const { circuits = [] } = breaker ? await get('/circuits', { search: breaker, limit: MAX_CIRCUITS }) : {};
    return { ...group, charts, circuits: circuits.filter((c) => c.breaker === breaker && c.state !== 'closed') };
  },

  view(g) {
    const [series] = g.charts.groups;
    return [
      heading({
        parent: [listLink('groups'), 'Groups'],
        title: g.name,
        beside: [badge(shownState(g)), shownState(g) === g.state && lasting(g.since)],
        summary: g.reason,
        actions: [!g.circuits.length && remedy(g), pauseOrResume(g)],
      }),
      g.circuits.length > 0 && panel('Open circuits', circuitTable(g.circuits), link(circuitsOf(g), 'See all')),
      h('div.stats',
        stat('Backlog', number(g.backlog), `${number(g.ack_pending)} delivered at least once`),
        stat('Oldest message', oldest(g), 'not yet settled'),
        stat('In flight', number(g.in_flight), 'in handlers now'),
        stat('Rate-limit wait', limitWait(g), 'a message, on average')),
      h('div.columns',
        chart('Handled', g.throughput, series?.throughput, 'info', g.charts),
        chart('Failures', g.failures_per_second, series?.failures, 'bad', g.charts)),
      h('div.columns', panel('About', about(g)), panel('Outcomes', outcomes(g.totals), h('span.faint', 'since the replicas started'))),
      panel('On each replica', table([
        { label: 'Replica', kind: 'main', cell: (r) => h('code', r.replica) },
        { label: 'State', cell: (r) => badge(r.state) },
        { label: 'In flight', kind: 'num', cell: (r) => count(r.in_flight) },
        { label: 'Reason', kind: 'wide', cell: (r) => r.reason },
      ], g.replicas, { key: (r) => r.replica })),
      history(g.history),
    ];
  },
};

function about(g) {
  return facts(
    ['Stream', g.stream],
    ['Breaker', g.circuit_breaker ? link(circuitsOf(g), g.circuit_breaker) : none],
    ['Dead letters', g.dead_letters === null ? 'cannot be counted now' : link(listLink('dead-letters', { group: g.name }), number(g.dead_letters))],
    ['Held keys', link(listLink('held-keys', { group: g.name }), number(g.held_keys))],
    ['Runs on', g.active_replica ? h('code', g.active_replica) : 'every replica']);
}

function outcomes(totals) {
  return facts(
    ['Handled', count(totals.ack)],
    ['Retried', count(totals.retry)],
    ['Deferred', count(totals.deferred)],
    ['Dead-lettered', count(totals.dead_letter)],
    ['Discarded', count(totals.discard)]);
}
