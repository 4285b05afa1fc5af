import { release } from '../actions/groups.js';
import { get } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { number, plural } from '../lib/format.js';
import { itemLink } from '../lib/route.js';
import { action, chip, pager } from '../ui/controls.js';
import { ago, count, empty, heading, link, tag } from '../ui/parts.js';
import { buttons, table } from '../ui/table.js';

const PAGE = 50;

export default {
  title: 'Held keys',
  load: ({ query: { group, cursor } }) => get('/held-keys', { group, cursor, limit: PAGE }),

  view({ held_keys: keys, total, next }, { query }) {
    return [
      heading({ title: 'Held keys', summary: 'In an ordered group, a message that cannot be handled holds up its key until you retry or skip it. Other keys go on.' }),
      h('section.panel',
        (total > 0 || query.group) && h('header.toolbar', h('div.actions', h('strong', plural(total, 'held key')), chip('group', 'group'))),
        keys.length ? list(keys) : empty('check', 'No keys are held', 'Only groups with ', h('code', 'order_by'), ' hold keys.'),
        (next || query.cursor) && pager('By group, oldest first', next)),
    ];
  },
};

function list(keys) {
  return table([
    { label: 'Key', kind: 'main', cell: (k) => [h('strong.clamp', k.key || 'the empty key'), h('p.note', link(itemLink('groups', k.group), k.group))] },
    { label: 'Stopped at', kind: 'wide', cell: (k) => [h('span.clamp', k.subject), h('p.note', `#${k.sequence}`)] },
    { label: 'Error', kind: 'main failure', cell: (k) => h('p.clamp', tag(k.class), h('span.mono', k.error)) },
    { label: 'Attempts', kind: 'num', cell: (k) => number(k.attempts) },
    { label: 'Behind it', kind: 'num', cell: (k) => count(k.waiting) },
    { label: 'Held', kind: 'num half', cell: (k) => ago(k.since) },
    buttons((k) => [action('Retry…', () => release('retry', k), { kind: 'primary' }), action('Skip…', () => release('skip', k))]),
  ], keys, { key: (k) => `${k.sequence} ${k.group}`, tone: () => 'trouble warn' });
}
