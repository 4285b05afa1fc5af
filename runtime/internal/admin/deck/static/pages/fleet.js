import { get } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { plural } from '../lib/format.js';
import { ago, badge, errorText, heading, none, notice, panel, tag } from '../ui/parts.js';
import { table } from '../ui/table.js';

export default {
  title: 'Fleet',
  load: () => get('/fleet'),

  view({ name, replica: here, replicas }) {
    const kinds = (field) => new Set(replicas.map((r) => r[field]).filter(Boolean)).size;
    const refused = replicas.filter((r) => r.reload_error);
    return [
      heading({ title: 'Fleet', summary: `${plural(replicas.length, 'replica')} named ${name}. Any one answers for all.` }),
      kinds('revision') > 1 && notice('warn', 'warning', h('strong', `${kinds('revision')} config revisions are running. `), 'That is normal only during a rollout.'),
      kinds('version') > 1 && notice('warn', 'warning', h('strong', `${kinds('version')} versions of Weir are running. `), 'That is normal only during an upgrade.'),
      h('section.panel', table([
        { label: 'Replica', kind: 'main', cell: (r) => [h('strong', r.replica), ' ', r.replica === here && tag('serves this page'), h('p.note', r.host)] },
        { label: 'State', kind: 'half', cell: (r) => [badge(r.answering ? 'answering' : 'silent'), !r.answering && h('p.note', 'seen ', ago(r.seen_at))] },
        { label: 'Version', kind: 'half', cell: (r) => (r.version ? h('code', r.version) : none) },
        { label: 'Config revision', kind: 'half', cell: (r) => [r.revision ? h('code', r.revision) : none, r.reload_error && h('p.problem.bad', 'last reload failed')] },
        { label: 'Started', kind: 'num half', cell: (r) => ago(r.started_at) },
      ], replicas, { key: (r) => r.replica, tone: (r) => (!r.answering || r.reload_error) && 'trouble bad' })),
      [...Map.groupBy(refused, (r) => r.reload_error)].map(([error, where]) => panel('Last reload error', h('div.padded',
        errorText(error),
        h('p.note', `Nothing changed on ${where.map((r) => r.replica).join(', ')}: the last good config still runs.`)))),
    ];
  },
};
