import { exportLetters, purge, replay } from '../actions/letters.js';
import { get, recent } from '../lib/api.js';
import { secondsSince } from '../lib/clock.js';
import { h } from '../lib/dom.js';
import { number, size } from '../lib/format.js';
import { live, refresh } from '../lib/live.js';
import { itemLink, listLink, refine, refined } from '../lib/route.js';
import { redraw } from '../lib/screen.js';
import { action, button, chip, pager, search } from '../ui/controls.js';
import { filterOf, matchCount } from '../ui/filter.js';
import { jobTable, unfinished } from '../ui/jobs.js';
import { ago, empty, heading, link, panel, tag } from '../ui/parts.js';
import { table } from '../ui/table.js';

const MAX_JOBS = 5;
const JOB_LINGERS = 60; // seconds after it has finished
const SCAN_AGE = 15000; // a filter that makes the server scan is not run at every update

const selected = new Set();

export default {
  title: 'Dead letters',
  enter: () => selected.clear(),

  async load({ query }, last) {
    const filter = filterOf(query);
    const maxAge = last?.summary.exact === false ? SCAN_AGE : 0;
    const [page, summary, { replays }] = await Promise.all([
      selected.size && last ? last.page : recent(maxAge, '/dead-letters', { ...filter, cursor: query.cursor }), // chosen rows stay in sight
      recent(maxAge, '/dead-letters/summary', filter),
      get('/replays', { group: filter.group }),
    ]);
    return { page, summary, replays };
  },

  view({ page, summary, replays }, { query }) {
    const filter = filterOf(query);
    const filtered = Object.keys(filter).length > 0;
    const jobs = replays.filter((job) => unfinished(job) || secondsSince(job.finished_at) < JOB_LINGERS);
    jobs.sort((a, b) => unfinished(b) - unfinished(a));
    const history = listLink('dead-letter-history');
    const bare = !filtered && !page.total && !query.cursor;
    return [
      heading({
        title: 'Dead letters',
        summary: ['Messages that their group gave up on, kept whole. ', link(history, 'Past replays and purges')],
      }),
      jobs.length > 0 && panel('Replays', jobTable(jobs.slice(0, MAX_JOBS)), jobs.length > MAX_JOBS && link(history, `${number(jobs.length - MAX_JOBS)} more`)),
      summary.total > 0 && h('div.columns.tallies',
        tallies('By group', 'group', summary.groups, summary),
        tallies('By class', 'class', summary.classes, summary),
        tallies('By error', 'pattern', summary.errors, summary)),
      h('section.panel', bare ? empty('check', 'No dead letters', 'A message lands here when its retries run out, or its failure is permanent.') : [
        filters(query),
        bulk(page, filter, filtered),
        page.dead_letters.length ? list(page.dead_letters)
          : empty('search', page.next ? 'None found so far' : 'No letters match', page.next ? 'Only the newest letters were searched. Press Next to search on, or narrow it by group or time.' : 'Try fewer filters.'),
        (page.next || query.cursor) && pager('Newest first', page.next),
      ]),
    ];
  },
};

function tallies(title, name, values, { total, exact }) {
  const chosen = live.route.query[name];
  return panel(title, h('ul', values.map(({ value, count }) => h('li', { key: value },
    h('a', { href: refined({ [name]: value === chosen ? '' : value }), 'aria-current': value === chosen, title: value },
      h('span.share', { style: { width: `${(100 * count) / total}%` } }),
      h('span.clip', value),
      h('strong', number(count), !exact && '+'))))));
}

function filters(query) {
  return h('header.toolbar',
    search('subject', 'Subject', 'Subject, such as orders.>'),
    search('error', 'Text in the error'),
    moment('since', 'From', query),
    moment('until', 'Before', query));
}

// moment shows local time, and keeps UTC in the URL so that a link means the same everywhere.
function moment(name, label, query) {
  const time = new Date(query[name]);
  const value = isNaN(time) ? '' : new Date(time - time.getTimezoneOffset() * 60000).toISOString().slice(0, 16);
  const onchange = ({ target }) => refine({ [name]: target.value && new Date(target.value).toISOString() });
  return h('label.moment', h('span.faint', label), h('input', { type: 'datetime-local', name, value, onchange, class: !value && 'faint' }));
}

function deselect() {
  selected.clear();
  redraw();
  refresh();
}

function bulk(page, filter, filtered) {
  const target = selected.size ? { ids: [...selected] } : filter;
  const which = selected.size ? 'selected' : filtered ? 'matching' : 'all';
  const off = page.exact && !page.total && 'No letters match.';
  return h('div.toolbar.bulk', { class: selected.size > 0 && 'choosing' },
    h('div.actions', selected.size ? [h('strong', `${number(selected.size)} selected`), h('button.bare', { onclick: deselect }, 'Clear')] : [
      h('strong', matchCount(page)),
      chip('group', 'group'), chip('class', 'class'), chip('pattern', 'error'),
      filtered && h('a.bare', { href: listLink('dead-letters') }, 'Clear filters'),
    ]),
    h('div.actions',
      action(`Replay ${which}…`, () => replay(target, deselect), { kind: 'primary', off }),
      button('Export…', () => exportLetters(target), { off }),
      action('Purge…', () => purge(target, deselect), { kind: 'risky', off: off || (which === 'all' && 'To purge, first set a filter or select letters.') })));
}

function checkbox(label, letters) {
  const onchange = ({ target }) => {
    for (const { id } of letters) selected[target.checked ? 'add' : 'delete'](id);
    redraw();
  };
  return h('input', { type: 'checkbox', 'aria-label': label, checked: letters.every((l) => selected.has(l.id)), onchange });
}

function list(letters) {
  return table([
    { kind: 'pick', head: checkbox('Select this page', letters), cell: (l) => checkbox(`Select letter ${l.id}`, [l]) },
    {
      label: 'Subject', kind: 'main',
      cell: (l) => [h('a.clamp', { href: itemLink('dead-letters', l.id) }, l.subject || l.id), h('p.note', `${l.group} · #${l.sequence}`)],
    },
    {
      label: 'Error', kind: 'main failure',
      cell: (l) => h('p.clamp', l.class && tag(l.class), l.edited && tag('edited'), l.replays > 0 && tag(`replayed ${l.replays}×`), h('span.mono', l.problem || l.error)),
    },
    { label: 'Attempts', kind: 'num', cell: (l) => number(l.attempts) },
    { label: 'Size', kind: 'num', cell: (l) => size(l.size) },
    { label: 'Died', kind: 'num half', cell: (l) => ago(l.dead_at) },
  ], letters, { key: (l) => l.id, tone: (l) => selected.has(l.id) && 'chosen', name: 'letters' });
}
