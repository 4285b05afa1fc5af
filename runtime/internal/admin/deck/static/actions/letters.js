// Actions on the dead letters that a filter picks. Each shows its count first, and its progress after.

import { Refusal, get, path, post, send, withQuery } from '../lib/api.js';
import { download } from '../lib/bytes.js';
import { now } from '../lib/clock.js';
import { h } from '../lib/dom.js';
import { number, plural, size } from '../lib/format.js';
import { whyNot } from '../lib/live.js';
import { redraw } from '../lib/screen.js';
import { ask } from '../ui/dialog.js';
import { asQuery, describeFilter, matchCount } from '../ui/filter.js';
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
  let gone = null; // while it runs
  // A purge answers only when it ends. Meanwhile, the fall in a count that is cheap to take shows how far it is.
  const watch = async (running) => {
    const stock = async () => (await peek({ group: counted.group, until: counted.until })).total;
    const before = await stock();
    while (await Promise.race([running.then(() => false), new Promise((again) => setTimeout(again, 1000, true))])) {
      const left = await stock();
      if (gone !== null) gone = Math.max(0, Math.min(count, before - left));
    }
  };
  ask({
    title: 'Purge dead letters?',
    kind: 'danger',
    prepare: async (signal) => (count = await dryRun('purge', counted, signal)),
    body: () => [
      scope(letters(count), filter),
      gone === null ? notice('warn', 'warning', h('strong', 'This cannot be undone. '), 'Export them first if you may want them.')
        : h('div.meter', progress(gone, gone && count), gone ? `about ${number(count - gone)} left` : 'Purging'),
    ],
    ready: () => count > 0,
    reason: 'optional',
    confirm: () => (count ? `Purge ${letters(count)}` : 'Purge'),
    async run(reason) {
      gone = 0;
      const running = post('/dead-letters/purge', { ...counted, reason }).finally(() => (gone = null));
      watch(running).catch(() => {}); // the purge reports its own failure
      const result = await running;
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
    stoppable: true,
    async prepare(signal) {
      page = await peek(filter);
      if (!page.exact && !whyNot()) page = { total: await dryRun('replay', filter, signal), exact: true }; // a viewer may not ask
    },
    body: () => [
      scope(matchCount(page), filter),
      h('p', 'The file has a whole letter on each line, as JSON. The browser gathers it before saving, so for gigabytes use ', h('code', 'weir dlq export'), '.'),
      got && h('div.meter', progress(got.lines, page.exact && page.total), `${number(got.lines)} · ${size(got.bytes)}`),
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
