import { probeButton } from '../actions/circuits.js';
import { pauseOrResume } from '../actions/groups.js';
import { recent } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { duration, fineDuration, number, plural, rate, sum } from '../lib/format.js';
import { live } from '../lib/live.js';
import { itemLink, listLink } from '../lib/route.js';
import { spark, total } from '../ui/chart.js';
import { search, segments } from '../ui/controls.js';
import { badge, count, empty, heading, lasting, link, none, stat, toneOf } from '../ui/parts.js';
import { buttons, table } from '../ui/table.js';

export const CHART_AGE = 4000;

// A group whose only trouble is held keys is "running" or "idle" to the API, which would read as all being well.
export const shownState = (g) => (g.held_keys && ['running', 'idle'].includes(g.state) ? 'keys_held' : g.state);

export const oldest = (g) => (g.oldest_pending_age_seconds ? duration(g.oldest_pending_age_seconds) : none);
export const limitWait = (g) => (g.rate_limit_wait_seconds ? fineDuration(g.rate_limit_wait_seconds) : none);

export const circuitsOf = (g) => listLink('circuits', { search: g.circuit_breaker });

// remedy is the next step for a group in trouble.
export function remedy(g) {
  if (g.held_keys) return h('a.button', { href: listLink('held-keys', { group: g.name }) }, 'Held keys');
  if (g.state !== 'circuit_open') return null;
  return g.keyed_breaker ? h('a.button', { href: circuitsOf(g) }, 'Circuits') : probeButton(g.circuit_breaker);
}

export default {
  title: 'Groups',
  load: () => recent(CHART_AGE, '/charts'),

  view(charts, { query }) {
    const all = live.groups.groups;
    const text = (query.search ?? '').toLowerCase();
    const found = all.filter((g) => `${g.name}\n${g.stream}`.toLowerCase().includes(text));
    const troubled = found.filter((g) => g.trouble);
    const shown = query.show === 'trouble' ? troubled : found;
    return [
      heading({ title: 'Groups', summary: [verdict(all), openCircuits()] }),
      totals(all, charts),
      h('section.panel',
        h('header.toolbar',
          search('search', 'Search by group or stream'),
          segments('show', [['', 'All', found.length], ['trouble', 'In trouble', troubled.length]])),
        shown.length ? list(shown, charts)
          : found.length ? empty('check', 'Nothing is in trouble', 'Every group can handle its messages.')
            : empty('search', 'No groups match', 'Groups are listed under ', h('code', 'groups'), ' in the config file.')),
    ];
  },
};

function verdict(groups) {
  const n = groups.filter((g) => g.trouble).length;
  if (!n) return h('span.good', 'No group is stuck.');
  return h('span.bad', `${number(n)} of ${plural(groups.length, 'group')} ${n === 1 ? 'needs' : 'need'} attention.`);
}

// A group runs on while the circuits of some of its keys are open.
function openCircuits() {
  const n = live.circuits.counts.open + live.circuits.counts.half_open;
  return n > 0 && link(listLink('circuits'), `${plural(n, 'circuit is', 'circuits are')} open.`);
}

function totals(groups, charts) {
  const of = (name) => sum(groups, (g) => g[name]);
  const eldest = groups.reduce((a, b) => (b.oldest_pending_age_seconds > a.oldest_pending_age_seconds ? b : a), { oldest_pending_age_seconds: 0 });
  const counted = groups.every((g) => g.dead_letters !== null);
  const withLetters = groups.filter((g) => g.dead_letters).length;
  return h('div.stats',
    stat('Backlog', number(of('backlog')), eldest.name ? ['oldest ', oldest(eldest), `, in ${eldest.name}`] : 'nothing waits'),
    stat('Handled', rate(of('throughput')), spark(total(charts, 'throughput'), 'info'), 'charted'),
    stat('Failures', rate(of('failures_per_second')), spark(total(charts, 'failures'), 'bad'), 'charted'),
    counted ? stat('Dead letters', link(listLink('dead-letters'), number(of('dead_letters'))), withLetters ? `in ${plural(withLetters, 'group')}` : 'none kept')
      : stat('Dead letters', none, 'cannot be counted now'));
}

function list(groups, charts) {
  const series = new Map(charts.groups.map((c) => [c.name, c]));
  const trend = (g, name, current, tone) => h('div.trend', spark(series.get(g.name)?.[name], tone), h('span', { class: !current && 'faint' }, rate(current)));
  return table([
    { label: 'Group', kind: 'main', cell: (g) => [link(itemLink('groups', g.name), g.name), h('p.note', g.stream)] },
    {
      label: 'State', kind: 'main state',
      cell: (g) => [badge(shownState(g)), ' ', g.trouble && shownState(g) === g.state && lasting(g.since), h('p.note.clamp', g.reason)],
    },
    { label: 'Backlog', kind: 'num', cell: (g) => count(g.backlog) },
    { label: 'Oldest', kind: 'num', cell: oldest },
    { label: 'In flight', kind: 'num', cell: (g) => count(g.in_flight) },
    { label: 'Limit wait', kind: 'num', cell: limitWait },
    { label: 'Handled', kind: 'half', cell: (g) => trend(g, 'throughput', g.throughput, 'info') },
    { label: 'Failures', kind: 'half', cell: (g) => trend(g, 'failures', g.failures_per_second, 'bad') },
    buttons((g) => remedy(g) ?? pauseOrResume(g)),
  ], groups, { key: (g) => g.name, tone: (g) => g.trouble && `trouble ${toneOf(shownState(g))}`, name: 'groups' });
}
