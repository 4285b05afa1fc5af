import { get } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { number } from '../lib/format.js';
import { listLink } from '../lib/route.js';
import { pager } from '../ui/controls.js';
import { describeFilter } from '../ui/filter.js';
import { asker, jobTable } from '../ui/jobs.js';
import { badge, heading, none, nothing, panel } from '../ui/parts.js';
import { table } from '../ui/table.js';

const PAGE = 50;

export default {
  title: 'Replays and purges',
  section: 'dead-letters',
  load: async () => Object.assign(...await Promise.all([get('/replays'), get('/purges')])),

  view({ replays, purges }, { query }) {
    const from = Number(query.cursor) || 0;
    const next = from + PAGE < replays.length && String(from + PAGE);
    return [
      heading({ parent: [listLink('dead-letters'), 'Dead letters'], title: 'Replays and purges', summary: 'Each group’s last 20 replays, and the last 100 purges.' }),
      panel('Replays', [
        replays.length ? jobTable(replays.slice(from, from + PAGE)) : nothing('Nothing has been replayed.'),
        replays.length > PAGE && pager('Newest first', next),
      ]),
      panel('Purges', !purges.length ? nothing('Nothing has been purged.') : table([
        { label: 'Letters', kind: 'main', cell: (p) => [describeFilter(p.filter), p.error && h('p.note', p.error)] },
        { label: 'State', cell: (p) => badge(p.error ? 'failed' : p.finished ? 'done' : 'unfinished') },
        { label: 'Purged', kind: 'num', cell: (p) => (p.finished ? number(p.count) : none) },
        { label: 'Asked by', kind: 'wide', cell: (p) => asker(p.who, p.at, p.reason) },
      ], purges, { key: (p) => p.id })),
    ];
  },
};
