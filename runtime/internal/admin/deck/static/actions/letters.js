// Actions on the dead letters that a filter picks. Each shows its count first, and its progress after.

import { Refusal, get, path, post, send, withQuery } from '../lib/api.js';
import { download } from '../lib/bytes.js';
import { now } from '../lib/clock.js';
import { h } from '../lib/dom.js';
import { number, plural, size } from '../lib/format.js';
import { redraw } from '../lib/screen.js';
import { ask } from '../ui/dialog.js';
import { asQuery, describeFilter } from '../ui/filter.js';
import { notice, progress } from '../ui/parts.js';

const letters = (n) => plural(n, 'letter');
const scope = (count, filter) => h('p.lead', h('strong', count), !filter.ids && h('span.note', `Filter: ${describeFilter(filter)}`));
const dryRun = async (verb, filter, signal) => (await post(`/dead-letters/${verb}`, { ...filter, dry_run: true }, signal)).count;
const peek = (filter) => get('/dead-letters', { ...asQuery(filter), limit: 1 });

export function replay(filter, then) {
  let count = 0;
  ask({
    title: 'Replay dead letters?',
    prepare: async (signal) => (count = await dryRun('replay', filter, signal)),
    body: () => [
      scope(letters(count), filter),
      h('p', 'Each goes only to the group that it failed in, through its breaker and rate limits, with fresh attempts. One that fails again is kept again.'),
    ],
    ready: () => count > 0,
    reason: 'optional',
    confirm: () => (count ? `Replay ${letters(count)}` : 'Replay'),
    async run(reason) {
      const result = await post('/dead-letters/replay', { ...filter, reason });
      then?.();
      return `Replaying ${letters(result.count)}.`;
    },
  });
}

export function purge(filter, then) {
  // Letters that arrive while the dialog is open were not counted, so they must not be deleted.
  const counted = filter.ids || Date.parse(filter.until) < now() ? filter : { ...filter, until: new Date(now()).toISOString() };
  let count = 0;
  let left = null;
  const watch = async () => {
    while (left !== null) {
      await new Promise((resume) => setTimeout(resume, 1000));
      const page = left !== null && !filter.ids && await peek(counted).catch(() => null);
      if (page?.exact && left !== null) left = page.total;
    }
  };
  ask({
    title: 'Purge dead letters?',
    kind: 'danger',
    prepare: async (signal) => (count = await dryRun('purge', counted, signal)),
    body: () => [
      scope(letters(count), filter),
      left === null ? notice('warn', 'warning', h('strong', 'This cannot be undone. '), 'Export them first if you may want them.')
        : h('div.meter', left < count ? [progress(count - left, count), `${number(left)} left`] : [h('progress'), 'Purging']),
    ],
    ready: () => count > 0,
    reason: 'optional',
    confirm: () => (count ? `Purge ${letters(count)}` : 'Purge'),
    async run(reason) {
      left = count;
      watch();
      const result = await post('/dead-letters/purge', { ...counted, reason }).finally(() => (left = null));
      then?.();
      return `Purged ${letters(result.count)}.`;
    },
  });
}

export function exportLetters(filter) {
  let page;
  let got = null;
  const tally = (chunk, out) => {
    got.bytes += chunk.length;
    for (let at = chunk.indexOf(10); at >= 0; at = chunk.indexOf(10, at + 1)) got.lines++;
    out.enqueue(chunk);
  };
  ask({
    title: 'Export dead letters',
    prepare: async () => (page = await peek(filter)),
    body: () => [
      scope((page.exact ? '' : 'At least ') + letters(page.total), filter),
      h('p', 'The file has a whole letter on each line, as JSON. The browser gathers it before saving, so for gigabytes use ', h('code', 'weir dlq export'), '.'),
      got && h('div.meter', progress(got.lines, page.total), `${number(got.lines)} · ${size(got.bytes)}`),
    ],
    confirm: () => 'Export',
    async run(_, signal) {
      got = { lines: 0, bytes: 0 };
      redraw();
      const { body } = await send(withQuery('/dead-letters/export', asQuery(filter)), { signal });
      const file = await new Response(body.pipeThrough(new TransformStream({ transform: tally }))).blob().catch(() => {
        throw new Refusal(0, 'The export was cut short, so nothing was saved.');
      });
      download('dead-letters.jsonl', file);
      return `Exported ${letters(got.lines)}.`;
    },
  });
}

export function cancelReplay({ id, group }) {
  ask({
    title: `Stop the replay to ${group}?`,
    body: () => h('p', 'Letters that the group already holds finish. The rest stay as dead letters.'),
    reason: 'optional',
    confirm: () => 'Stop the replay',
    run: (reason) => post(path`/replays/${id}/cancel`, { reason }).then(() => 'The replay is cancelled.'),
  });
}
