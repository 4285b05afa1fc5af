import { editAndReplay } from '../actions/edit.js';
import { exportLetters, purge, replay } from '../actions/letters.js';
import { Refusal, get, path } from '../lib/api.js';
import { fromBase64 } from '../lib/bytes.js';
import { h } from '../lib/dom.js';
import { number, plural } from '../lib/format.js';
import { itemLink, listLink } from '../lib/route.js';
import { action, button } from '../ui/controls.js';
import { errorText, facts, heading, link, nothing, panel, tag, when } from '../ui/parts.js';
import { viewer } from '../ui/payload.js';

export default {
  gone: 'There is no such letter. It may have been replayed or purged.',

  // A letter never changes and may be large, so it is read once. After that, a list shows whether it is still there.
  async load({ id }, last) {
    if (last && !(await get('/dead-letters', { id })).total) throw new Refusal(404);
    if (last) return last;
    const letter = await get(path`/dead-letters/${id}`);
    const bytes = fromBase64(letter.data);
    return { letter, bytes, payload: viewer(id, bytes) };
  },

  view({ letter, bytes, payload }) {
    const only = { ids: [letter.id] };
    const leave = () => location.replace(listLink('dead-letters', { group: letter.group }));
    const headers = Object.entries(letter.headers ?? {}).flatMap(([name, values]) => values.map((value) => [h('code', name), h('code', value)]));
    return [
      heading({
        parent: [listLink('dead-letters'), 'Dead letters'],
        title: letter.subject,
        summary: [link(itemLink('groups', letter.group), letter.group), letter.attempts ? ` gave up on it after ${plural(letter.attempts, 'attempt')}.` : ' gave up on it without an attempt.'],
        actions: [
          action('Replay…', () => replay(only, leave), { kind: 'primary' }),
          action('Edit and replay…', () => editAndReplay(letter, bytes, leave)),
          button('Export…', () => exportLetters(only)),
          action('Purge…', () => purge(only, leave), { kind: 'risky' }),
        ],
      }),
      panel('Error', h('div.padded', errorText(letter.error)), h('div', (letter.classes ?? [letter.class]).map(tag))),
      h('div.columns.uneven',
        payload(),
        h('div.stack', panel('Headers', headers.length ? facts(...headers) : nothing('It has no headers.')), panel('About', about(letter)))),
    ];
  },
};

function about(l) {
  return facts(
    ['Stream', `${l.stream} · #${l.sequence}`],
    ['Key', l.key && h('code', l.key)],
    ['Published', when(l.published_at)],
    ['First failed', l.first_failure_at && when(l.first_failure_at)],
    ['Died', when(l.dead_at)],
    ['Replays', [number(l.replays), l.edited && ', edited by an operator']],
    ['Message ID', h('code', l.message_id)],
    ['Letter ID', h('code', l.id)]);
}
